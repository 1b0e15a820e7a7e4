"""The engine in which each process keeps only a shard of the weights, the gradients and the optimizer's state."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from typing_extensions import override

from allentrain.common.checks import ConfigurationError
from allentrain.models import Model
from allentrain.nn.weights import Weights
from allentrain.training.engines.engine import Engine, Need, Optimized
from allentrain.training.engines.parallel import Pass
from allentrain.training.engines.partitioned import ShardingEngine


@Engine.register("fsdp")
class FsdpEngine(ShardingEngine):
    """FSDP2. Each module that `units` names is gathered, in the precision of training, only while it runs.

    The other parameters are gathered for the whole of a pass. Between passes, all are `DTensor`s.
    """

    cannot_serve: ClassVar[Mapping[Need, str]] = {
        "whole_weights": "fsdp has whole weights only while an objective runs",
        "own_backward": "fsdp exchanges gradients inside its own",
    }

    def __init__(
        self, model: Model, units: Sequence[str] = (), reshard_after_forward: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(model, **kwargs)
        self._has_plain_weights = self._is_alone
        if self._is_alone:
            return
        # Here, as it is slow to import.
        from allentrain.training.engines.fsdp_units import ShardedModel

        if units and getattr(model, "_regularizer", None) is not None:
            raise ConfigurationError(
                "The regularizer reads all the weights at once, but fsdp gathers its units one at a time.\n"
                "Use the optimizer's weight_decay, or remove units."
            )
        self._needs_stand_ins |= bool(units)
        # The CPU lacks some fp16 kernels, and modules that then leave autocast expect fp32 weights.
        half = {"bf16": torch.bfloat16, "fp16": torch.float16 if self.device.type != "cpu" else None}
        self._sharded = ShardedModel(
            model, units, self.device, half.get(self.precision), reshard_after_forward, self._listen_to
        )
        self._sharded.start()
        self._shards: dict[str, Any] = dict(model.named_parameters())
        self._parameters = list(self._shards.values())

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        super().start(optimizations)
        for optimized in () if self._is_alone else optimizations.values():
            groups = optimized.optimizer.param_groups
            if not all(self._sharded.is_shard(each) for group in groups for each in group["params"]):
                raise ConfigurationError(
                    "fsdp replaces the model's parameters, so it cannot take an optimizer that is already built. "
                    "Pass a Lazy one."
                )

    @override
    def _make_pass(self, forward: Pass, is_last: bool) -> None:
        self._has_plain_weights = False
        try:
            self._sharded.make_pass(forward)
        except RuntimeError as error:
            if "mixed torch.Tensor and DTensor" not in str(error):
                raise
            raise ConfigurationError(
                "The model used the weights of one of fsdp's units without calling that module.\n"
                "Let units name only modules whose own forward is called."
            ) from error

    @override
    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        if self._is_alone:
            return list(numbers)
        totals, reached = self._agree(numbers, self._reached(list(self._shards)))
        for parameter, count in zip(self._parameters, reached, strict=True):
            if not count:
                parameter.grad = None
        return totals

    @override
    def _named_gradients(self, optimized: Optimized) -> dict[str, Tensor]:
        gradients: dict[str, Any] = super()._named_gradients(optimized)
        return gradients if self._is_alone else {name: each.to_local() for name, each in gradients.items()}

    @override
    def _own_part(self, parameter: torch.nn.Parameter, whole: Tensor) -> Tensor:
        return self._sharded.cut(whole).to_local()

    @contextmanager
    def gathered(self) -> Iterator[None]:
        if self._has_plain_weights:
            yield
            return
        self.finish()
        try:
            yield
        finally:
            self._sharded.lend_shards()
            self._has_plain_weights = False

    @override
    def finish(self) -> None:
        if not self._has_plain_weights:
            self._sharded.lend_plain()
            self._has_plain_weights = True

    @override
    def copy_of_weights(self) -> Weights:
        weights: dict[str, Any] = self.weights()
        return {
            name: (each.full_tensor() if hasattr(each, "full_tensor") else each).to("cpu", copy=True)
            for name, each in weights.items()
        }

    @override
    def load_weights(self, weights: Weights) -> None:
        own = self.weights()
        super().load_weights({name: self._like(own.get(name), tensor) for name, tensor in weights.items()})

    @override
    def load_optimizer_state(self, optimized: Optimized, state: dict[str, Any]) -> None:
        parameters = [each for group in optimized.optimizer.param_groups for each in group["params"]]
        values = {
            index: {key: self._like(parameter, value) for key, value in state["state"][index].items()}
            for index, parameter in enumerate(parameters)
            if index in state["state"]
        }
        super().load_optimizer_state(optimized, state | {"state": values})

    @override
    def read_checkpoint(self, folder: Path) -> dict[str, Any]:
        state = super().read_checkpoint(folder)
        # One process has saved its moving average whole.
        shadows = {} if self._is_alone else state.get("parts", {}).get("moving_average", {}).get("shadows", {})
        shadows.update({name: self._like(self._shards.get(name), each) for name, each in shadows.items()})
        return state

    def _like(self, model: Any, value: Any) -> Any:
        """Cuts `value` if it is the whole form of the shard `model`."""
        if self._is_alone or not self._sharded.is_shard(model) or self._sharded.is_shard(value):
            return value
        return self._sharded.cut(value) if isinstance(value, Tensor) and value.shape == model.shape else value

    @override
    def _as_piece(self, value: Any) -> Any:
        return self._sharded.as_piece(value)

    @override
    def _keep_of(self, whole: Tensor) -> Tensor:
        return whole if self._is_alone else self._sharded.cut(whole)
