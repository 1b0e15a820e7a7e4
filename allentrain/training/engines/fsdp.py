"""The engine in which each process keeps only a shard of the weights, the gradients and the optimizer's state."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError
from allentrain.models import Model
from allentrain.nn.weights import Weights
from allentrain.training.engines.engine import Engine, Need, Optimized, numbered_parameters
from allentrain.training.engines.parallel import Pass
from allentrain.training.engines.sharded_gradients import ShardedGradientsEngine


@Engine.register("fsdp")
class FsdpEngine(ShardedGradientsEngine):
    """Gives each process a shard of the weights, the gradients and the optimizer's state, with torch's FSDP2.

    Between passes, all parameters are `DTensor`s.

    Args:
        units: Regexes of the names of modules, such as a transformer's layers, whose weights are gathered only while
            they run, and in the precision of training. All other weights are gathered for the whole of a pass.
        reshard_after_forward: Frees a unit's whole weights after its forward pass, and gathers them again for the
            backward one. False takes more memory and fewer exchanges.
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
        self._has_inner_units = bool(units)
        if self._is_alone:
            return
        # Here, as it is slow to import.
        from allentrain.training.engines.fsdp_units import FsdpUnits

        if units and getattr(model, "_regularizer", None) is not None:
            raise ConfigurationError(
                "The regularizer reads all the weights at once, but fsdp gathers its units one at a time.\n"
                "Use the optimizer's weight_decay, or remove units."
            )
        self._units = FsdpUnits(
            model, units, self.device, self._gathered_dtype(), reshard_after_forward, self._listen_to
        )
        self._shards: dict[str, Any] = dict(model.named_parameters())
        self._parameters = list(self._shards.values())

    def _gathered_dtype(self) -> torch.dtype | None:
        """`None` leaves the weights in their own."""
        if self.precision == "bf16":
            return torch.bfloat16
        # The CPU lacks some fp16 kernels, and modules that then leave autocast expect fp32 weights.
        if self.precision == "fp16" and self.device.type != "cpu":
            return torch.float16
        return None

    @property
    @override
    def _needs_stand_ins(self) -> bool:
        return self._has_inner_units or super()._needs_stand_ins

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        super().start(optimizations)
        if self._is_alone:
            return
        for optimized in optimizations.values():
            if not all(map(self._units.is_shard, numbered_parameters(optimized))):
                raise ConfigurationError(
                    "fsdp replaces the model's parameters, so it cannot take an optimizer that is already built. "
                    "Pass a Lazy one."
                )

    @override
    def _make_pass(self, forward: Pass, is_last: bool) -> None:
        self._has_plain_weights = False
        try:
            self._units.make_pass(forward)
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
        if self._is_alone:
            return gradients
        return {name: gradient.to_local() for name, gradient in gradients.items()}

    @override
    def _own_part(self, parameter: torch.nn.Parameter, whole: Tensor) -> Tensor:
        return self._units.cut(whole).to_local()

    @contextmanager
    def gathered(self) -> Iterator[None]:
        if self._has_plain_weights:
            yield
            return
        self.finish()
        try:
            yield
        finally:
            self._units.lend_shards()
            self._has_plain_weights = False

    @override
    def finish(self) -> None:
        if not self._has_plain_weights:
            self._units.lend_plain()
            self._has_plain_weights = True

    @override
    def copy_of_weights(self) -> Weights:
        copies = {}
        for name, tensor in self.weights().items():
            whole = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
            copies[name] = whole.to("cpu", copy=True)
        return copies

    @override
    def load_weights(self, weights: Weights) -> None:
        own = self.weights()
        super().load_weights({name: self._cut_like(own.get(name), tensor) for name, tensor in weights.items()})

    @override
    def load_optimizer_state(self, optimized: Optimized, state: dict[str, Any]) -> None:
        values = {
            index: {key: self._cut_like(parameter, value) for key, value in state["state"][index].items()}
            for index, parameter in enumerate(numbered_parameters(optimized))
            if index in state["state"]
        }
        super().load_optimizer_state(optimized, state | {"state": values})

    @override
    def read_checkpoint(self, folder: Path) -> dict[str, Any]:
        state = super().read_checkpoint(folder)
        if self._is_alone:
            return state
        # A run on one process has saved its moving average whole.
        shadows = state.get("parts", {}).get("moving_average", {}).get("shadows", {})
        for name, shadow in shadows.items():
            shadows[name] = self._cut_like(self._shards.get(name), shadow)
        return state

    def _cut_like(self, shard: Any, value: Any) -> Any:
        """Cuts `value` if `shard` is one, and `value` is a whole tensor of its shape."""
        if self._is_alone or not self._units.is_shard(shard) or self._units.is_shard(value):
            return value
        if isinstance(value, Tensor) and value.shape == shard.shape:
            return self._units.cut(value)
        return value

    @override
    def _as_piece(self, value: Any) -> Any:
        return self._units.as_piece(value)

    @override
    def _part_to_keep(self, whole: Tensor) -> Tensor:
        return whole if self._is_alone else self._units.cut(whole)
