"""The engine that shards the optimizer's state, and at stage 2 the gradients, with DeepSpeed's ZeRO."""

import os
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.models import Model
from allentrain.training.engines.checkpoint_pieces import Piece
from allentrain.training.engines.engine import Engine, Need, Optimized
from allentrain.training.engines.parallel import Pass
from allentrain.training.engines.partitioned import ShardingEngine

_MOVES_ALL = "deepspeed's optimizer moves every parameter in every update"


@Engine.register("deepspeed")
class DeepSpeedEngine(ShardingEngine):
    """DeepSpeed only exchanges the gradients and steps. Precision, clipping, schedules and checkpoints stay ours.

    It lays each parameter group out flat and gives each process one stretch. `bucket_size` counts numbers.
    """

    cannot_serve: ClassVar[Mapping[Need, str]] = {
        "idle_parameters": _MOVES_ALL,
        "several_optimizers": "deepspeed takes only one",
        "own_backward": "deepspeed exchanges gradients inside its own",
    }

    def __init__(self, model: Model, stage: Literal[1, 2] = 2, bucket_size: int = 50_000_000, **kwargs: Any) -> None:
        check_positive(bucket_size=bucket_size)
        if find_spec("deepspeed") is None:
            raise ConfigurationError('The deepspeed engine needs DeepSpeed: pip install "allentrain[deepspeed]"')
        super().__init__(model, **kwargs)
        self._stage = stage
        self._bucket_size = bucket_size
        self._needs_stand_ins = True

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        super().start(optimizations)
        self.require(["several_optimizers"] if len(optimizations) > 1 else [], "The trainer")
        if self._is_alone:
            return
        (optimized,) = optimizations.values()
        self._named = optimized.parameters
        if any(each.dtype != torch.float32 for each in self._named.values()):
            raise ConfigurationError("The deepspeed engine trains fp32 weights only. For speed, set precision.")
        if not all(each.requires_grad for each in self._named.values()):
            self.require(["idle_parameters"], "The optimizer has frozen parameters, and so")
        self._zero = _initialize(optimized, self.device, self._stage, self._bucket_size)

    @override
    def _make_pass(self, forward: Pass, is_last: bool) -> None:
        self._listen_to(self._named)
        self._zero.set_gradient_accumulation_boundary(is_last)
        # DeepSpeed takes the mean over the processes.
        self._zero.backward(self._zero(forward) * distributed.world_size())

    @override
    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        if self._is_alone:
            return list(numbers)
        names = [name for name, _ in self._arrivals]
        order = zlib.crc32(repr(names if self._stage == 2 else sorted(set(names))).encode())
        totals, reached, (orders,) = self._agree(numbers, self._reached(list(self._named)), [order])
        if any(reached) and (idle := [name for name, count in zip(self._named, reached, strict=True) if not count]):
            raise ConfigurationError(
                f"{idle[0]} has no gradient, but {_MOVES_ALL}.\n"
                "If it is never trained, add it to no_grad. Otherwise use the ddp or the fsdp engine."
            )
        if orders != order * distributed.world_size():
            raise ConfigurationError(
                "The processes' batches took different ways through the model, so deepspeed would mix up their "
                "gradients. Use the ddp or the fsdp engine."
            )
        return totals

    @override
    def _named_gradients(self, optimized: Optimized) -> dict[str, Tensor]:
        if self._is_alone:
            return super()._named_gradients(optimized)
        named: dict[str, Any] = self._named
        return {
            name: each._hp_mapping.get_lp_grad_fragment(each._index_in_param_group)
            if each._hp_mapping
            else each.new_empty(0)
            for name, each in named.items()
        }

    @override
    def _own_part(self, parameter: nn.Parameter, whole: Tensor) -> Tensor:
        return whole.reshape(-1)[_stretch(parameter, "lp")]

    @override
    def step(self, optimized: Optimized) -> None:
        if self._is_alone:
            super().step(optimized)
            return
        for own, flat in zip(_filled_groups(optimized.optimizer), self._zero.optimizer.param_groups, strict=True):
            flat.update({key: value for key, value in own.items() if key != "params"})
        # DeepSpeed steps a copy of the weights, which must have whatever was done to the model's since the last step.
        self._zero.optimizer.refresh_fp32_params()
        self._zero.step()

    @override
    def clear_gradients(self) -> None:
        super().clear_gradients()
        if not self._is_alone:  # Only a step clears these, and the update may have been skipped.
            for gradients in (self._zero.optimizer.averaged_gradients, self._zero.optimizer.all_grad_tensors):
                gradients.update(dict.fromkeys(gradients))

    @override
    def optimizer_state(self, optimized: Optimized) -> dict[str, Any]:
        """By parameter, as the optimizer itself would have it, and so fit for any number of processes."""
        state = super().optimizer_state(optimized)
        for index, parameter, flat in () if self._is_alone else self._layout(optimized):
            own = _stretch(parameter, "hp")
            if values := self._zero.optimizer.state.get(flat):
                state["state"][index] = {
                    key: Piece(value[own], tuple(parameter.shape)) if _has_shape_of(flat, key, value) else _copy(value)
                    for key, value in values.items()
                }
        return state

    @override
    def load_optimizer_state(self, optimized: Optimized, state: dict[str, Any]) -> None:
        if self._is_alone:
            super().load_optimizer_state(optimized, state)
            return
        super().load_optimizer_state(optimized, state | {"state": {}})
        flats: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        for index, parameter, flat in self._layout(optimized):
            for key, value in state["state"].get(index, {}).items():
                if isinstance(value, Piece) or _has_shape_of(parameter, key, value):
                    if key not in flats[flat]:
                        flats[flat][key] = torch.zeros_like(flat)
                    part = value.value if isinstance(value, Piece) else self._own_part(parameter, value)
                    flats[flat][key][_stretch(parameter, "hp")] = part
                else:
                    flats[flat][key] = _copy(value)
        inner = self._zero.optimizer.optimizer
        numbered = {index: flats[group["params"][0]] for index, group in enumerate(inner.param_groups)}
        inner.load_state_dict(inner.state_dict() | {"state": {i: values for i, values in numbered.items() if values}})

    def _layout(self, optimized: Optimized) -> Iterator[tuple[int, nn.Parameter, Tensor]]:
        """Each parameter, with its number in the optimizer's state and this process's stretch of its group."""
        groups = zip(_filled_groups(optimized.optimizer), self._zero.optimizer.param_groups, strict=True)
        pairs = [(parameter, flat["params"][0]) for own, flat in groups for parameter in own["params"]]
        return ((index, *pair) for index, pair in enumerate(pairs))


class _Root(nn.Module):
    """Runs any objective as its forward pass, and shows DeepSpeed nothing but the parameters to train."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self, function: Pass) -> Tensor | None:
        return function()


def _initialize(optimized: Optimized, device: torch.device, stage: int, bucket_size: int) -> Any:
    parameters = list(optimized.parameters.values())
    bucket_size = min(bucket_size, sum(each.numel() for each in parameters))
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "gradient_clipping": 0.0,
        "zero_allow_untested_optimizer": True,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": bucket_size},
    }
    os.environ.setdefault("DS_ACCELERATOR", device.type)
    os.environ.setdefault("LOCAL_RANK", str(device.index or 0))
    with redirect_stdout(sys.stderr):  # Its logger keeps the stream that it finds.
        import deepspeed

        # It would compile these kernels, which only inference uses.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        arguments = SimpleNamespace(device_rank=device.index or 0)
        return deepspeed.initialize(arguments, _Root(parameters), _twin(optimized.optimizer), config=config)[0]


def _twin(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """DeepSpeed replaces the parameters of the optimizer that it is given. Ours keeps them, and has no state."""
    optimizer.state.clear()
    twin = object.__new__(type(optimizer))
    vars(twin).update({name: value for name, value in vars(optimizer).items() if name != "step"})
    twin.state, twin.param_groups = defaultdict(dict), [dict(group) for group in _filled_groups(optimizer)]
    return twin


def _filled_groups(optimizer: torch.optim.Optimizer) -> list[dict[str, Any]]:
    return [group for group in optimizer.param_groups if group["params"]]


def _stretch(parameter: Any, side: Literal["lp", "hp"]) -> slice:
    """Where this process's part of a parameter lies: in the parameter (`lp`), or in its stretch of the group (`hp`)."""
    if parameter._hp_mapping is None:
        return slice(0)
    address = getattr(parameter._hp_mapping, f"{side}_fragment_address")
    return slice(address.start, address.start + address.numel)


def _has_shape_of(parameter: Tensor, key: str, value: Any) -> bool:
    return key != "step" and isinstance(value, Tensor) and value.shape == parameter.shape


def _copy(value: Any) -> Any:
    """A count of steps that several parameters shared would be raised by each of them."""
    return value.clone() if isinstance(value, Tensor) else value
