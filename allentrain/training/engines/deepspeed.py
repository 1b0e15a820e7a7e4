"""The engine that shards the optimizer's state, and at stage 2 the gradients, with DeepSpeed's ZeRO."""

import os
import sys
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple, override

import torch
from torch import Tensor, nn

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.models import Model
from allentrain.training.engines.checkpoint_pieces import Piece
from allentrain.training.engines.engine import Engine, Need, Optimized
from allentrain.training.engines.parallel import Pass
from allentrain.training.engines.sharded_gradients import ShardedGradientsEngine

_MOVES_ALL = "deepspeed's optimizer moves every parameter in every update"


class _Placement(NamedTuple):
    """A parameter, with its number in the optimizer's state and this process's stretch of its flattened group."""

    number: int
    parameter: nn.Parameter
    flat: Tensor


@Engine.register("deepspeed")
class DeepSpeedEngine(ShardedGradientsEngine):
    """Divides the optimizer's state and, at stage 2, the gradients between the processes, with DeepSpeed's ZeRO.

    DeepSpeed only exchanges the gradients and steps. Precision, clipping, schedules and checkpoints stay ours. It lays
    each parameter group out flat and gives each process one stretch.

    Args:
        stage: What is divided between the processes: at 1 the optimizer's state, and at 2 the gradients too.
        bucket_size: How many numbers of the gradients are sent at a time. Larger buckets take fewer exchanges and more
            memory.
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
        # Both come with the optimizer, in `start`.
        self._trained: dict[str, nn.Parameter] = {}
        self._zero: Any = None

    @property
    @override
    def _needs_stand_ins(self) -> bool:
        return True

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        super().start(optimizations)
        if len(optimizations) > 1:
            self.require(["several_optimizers"], "The trainer")
        if self._is_alone:
            return
        (optimized,) = optimizations.values()
        self._trained = optimized.parameters
        if any(parameter.dtype != torch.float32 for parameter in self._trained.values()):
            raise ConfigurationError("The deepspeed engine trains fp32 weights only. For speed, set precision.")
        if not all(parameter.requires_grad for parameter in self._trained.values()):
            self.require(["idle_parameters"], "The optimizer has frozen parameters, and so")
        self._zero = _initialize(optimized, self.device, self._stage, self._bucket_size)

    @override
    def _make_pass(self, forward: Pass, is_last: bool) -> None:
        self._listen_to(self._trained)
        self._zero.set_gradient_accumulation_boundary(is_last)
        # DeepSpeed takes the mean over the processes.
        self._zero.backward(self._zero(forward) * distributed.world_size())

    @override
    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        if self._is_alone:
            return list(numbers)
        own_route = self._route_checksum()
        totals, reached, (sum_of_routes,) = self._agree(numbers, self._reached(list(self._trained)), [own_route])
        idle = [name for name, count in zip(self._trained, reached, strict=True) if not count]
        if idle and any(reached):
            raise ConfigurationError(
                f"{idle[0]} has no gradient, but {_MOVES_ALL}.\n"
                "If it is never trained, add it to no_grad. Otherwise use the ddp or the fsdp engine."
            )
        if sum_of_routes != own_route * distributed.world_size():
            raise ConfigurationError(
                "The processes' batches took different ways through the model, so deepspeed would mix up their "
                "gradients. Use the ddp or the fsdp engine."
            )
        return totals

    def _route_checksum(self) -> int:
        """Of the gradients that arrived. Stage 2 sends each as it comes, so there their order counts too."""
        names = [arrival.name for arrival in self._arrivals]
        if self._stage == 1:
            names = sorted(set(names))
        return zlib.crc32(repr(names).encode())

    @override
    def _named_gradients(self, optimized: Optimized) -> dict[str, Tensor]:
        if self._is_alone:
            return super()._named_gradients(optimized)
        return {name: _own_gradient(parameter) for name, parameter in self._trained.items()}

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
        if self._is_alone:
            return state
        for number, parameter, flat in self._layout(optimized):
            for key, value in self._zero.optimizer.state.get(flat, {}).items():
                saved = state["state"].setdefault(number, {})
                if _has_shape_of(flat, key, value):
                    saved[key] = Piece(value[_stretch(parameter, "hp")], tuple(parameter.shape))
                else:
                    saved[key] = _copy(value)
        return state

    @override
    def load_optimizer_state(self, optimized: Optimized, state: dict[str, Any]) -> None:
        if self._is_alone:
            super().load_optimizer_state(optimized, state)
            return
        super().load_optimizer_state(optimized, state | {"state": {}})
        state_by_flat = self._flattened_state(optimized, state["state"])
        inner = self._zero.optimizer.optimizer
        numbered = {}
        for number, group in enumerate(inner.param_groups):
            if values := state_by_flat.get(group["params"][0]):
                numbered[number] = values
        inner.load_state_dict(inner.state_dict() | {"state": numbered})

    def _flattened_state(self, optimized: Optimized, saved: dict[int, dict[str, Any]]) -> dict[Tensor, dict[str, Any]]:
        """Turns the state of each parameter into that of this process's stretch of each group."""
        state_by_flat: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        for number, parameter, flat in self._layout(optimized):
            values = state_by_flat[flat]
            for key, value in saved.get(number, {}).items():
                if isinstance(value, Piece):
                    part = value.value
                elif _has_shape_of(parameter, key, value):
                    part = self._own_part(parameter, value)
                else:
                    values[key] = _copy(value)
                    continue
                if key not in values:
                    values[key] = torch.zeros_like(flat)
                values[key][_stretch(parameter, "hp")] = part
        return state_by_flat

    def _layout(self, optimized: Optimized) -> list[_Placement]:
        placements: list[_Placement] = []
        for own, flat in zip(_filled_groups(optimized.optimizer), self._zero.optimizer.param_groups, strict=True):
            for parameter in own["params"]:
                placements.append(_Placement(len(placements), parameter, flat["params"][0]))
        return placements


class _Root(nn.Module):
    """Runs any objective as its forward pass, and shows DeepSpeed nothing but the parameters to train."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self, function: Pass) -> Tensor | None:
        return function()


def _initialize(optimized: Optimized, device: torch.device, stage: int, bucket_size: int) -> Any:
    parameters = list(optimized.parameters.values())
    bucket_size = min(bucket_size, sum(parameter.numel() for parameter in parameters))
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
        zero, *_ = deepspeed.initialize(arguments, _Root(parameters), _twin(optimized.optimizer), config=config)
    return zero


def _twin(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """DeepSpeed replaces the parameters of the optimizer that it is given. Ours keeps them, and has no state."""
    optimizer.state.clear()
    twin = object.__new__(type(optimizer))
    for name, value in vars(optimizer).items():
        if name != "step":  # A wrapper of that method would be bound to the original.
            setattr(twin, name, value)
    twin.state = defaultdict(dict)
    twin.param_groups = [dict(group) for group in _filled_groups(optimizer)]
    return twin


def _filled_groups(optimizer: torch.optim.Optimizer) -> list[dict[str, Any]]:
    return [group for group in optimizer.param_groups if group["params"]]


def _own_gradient(parameter: Any) -> Tensor:
    """The part that this process has, which may be empty."""
    if parameter._hp_mapping is None:
        return parameter.new_empty(0)
    return parameter._hp_mapping.get_lp_grad_fragment(parameter._index_in_param_group)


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
