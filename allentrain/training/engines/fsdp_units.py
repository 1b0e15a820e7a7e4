"""Applies FSDP2 to a model's parameters, and leaves its modules as they are.

FSDP2 changes the classes of the modules that it is given, and hooks into them for good. So it is given holders, which
lend their parameters to the model: shards between passes, whole ones within them, and plain ones when training ends.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor
from torch.nn.modules.batchnorm import _NormBase

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.nn.fast_paths import wrap
from allentrain.training.engines.checkpoint_pieces import Piece
from allentrain.training.engines.module_selection import outermost_matches

Named = Mapping[str, nn.Parameter]

_ROOT = ""


class _Slot(NamedTuple):
    """Where the model keeps a parameter."""

    module: nn.Module
    attribute: str


class Unit(nn.Module):
    """Holds parameters that are gathered together. `aliases` has, for each, all the names that it has in the model."""

    def __init__(self, model: nn.Module, aliases: list[list[str]], on_gathered: Callable[[Named], None]) -> None:
        super().__init__()
        self._names = [names[0] for names in aliases]
        self.held = nn.ParameterList(map(model.get_parameter, self._names))
        self._slots = [[_locate(model, name) for name in names] for names in aliases]
        self._on_gathered = on_gathered
        self.is_lent_whole = False

    def forward(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not self.is_lent_whole:
            self.lend(self.held)
            self.is_lent_whole = True
            self._on_gathered(dict(zip(self._names, self.held, strict=True)))
        return function(*args, **kwargs)

    def lend(self, parameters: Iterable[nn.Parameter]) -> None:
        for parameter, slots in zip(parameters, self._slots, strict=True):
            for slot in slots:
                setattr(slot.module, slot.attribute, parameter)


class FsdpUnits:
    """Each module that `regexes` names is a unit, gathered only while it runs. All other parameters are the root."""

    def __init__(
        self,
        model: nn.Module,
        regexes: Sequence[str],
        device: torch.device,
        gathered_dtype: torch.dtype | None,
        reshard_after_forward: bool,
        on_gathered: Callable[[Named], None],
    ) -> None:
        self._mesh = init_device_mesh(device.type, (distributed.world_size(),))
        self._is_in_pass = False
        aliases_by_unit = _aliases_by_unit(model, outermost_matches(model, regexes, "units"))
        self._root: Any = Unit(model, aliases_by_unit.pop(_ROOT, []), on_gathered)
        inner_units = {name: Unit(model, aliases, on_gathered) for name, aliases in aliases_by_unit.items()}
        self._root.units = nn.ModuleList(inner_units.values())
        self._units: list[Any] = [self._root, *inner_units.values()]
        reduced_dtype = None if gathered_dtype is None else torch.float32
        policy = MixedPrecisionPolicy(gathered_dtype, reduced_dtype, cast_forward_inputs=False)
        for name, unit in inner_units.items():
            fully_shard(unit, mesh=self._mesh, reshard_after_forward=reshard_after_forward, mp_policy=policy)
            wrap(model.get_submodule(name), partial(self._call, unit))
        fully_shard(self._root, mesh=self._mesh, reshard_after_forward=False)
        for unit in self._units:  # FSDP2 by itself would take the mean.
            unit.set_gradient_divide_factor(1.0)
            unit.set_force_sum_reduction_for_comms(True)
        for module in model.modules():
            if isinstance(module, nn.RNNBase):  # cuDNN would move the weights out of the memory that FSDP2 fills.
                vars(module)["flatten_parameters"] = _do_nothing
        self._make_empty_pass()

    @torch.no_grad()
    def _make_empty_pass(self) -> None:
        """FSDP2 fixes the gradients' types at its first forward pass, from what is trainable then."""
        self._root.is_lent_whole = True
        self._root(_do_nothing)
        self.lend_shards()

    def _call(self, unit: Unit, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return unit(forward, *args, **kwargs) if self._is_in_pass else forward(*args, **kwargs)

    def make_pass(self, forward: Callable[[], Tensor | None]) -> None:
        def value() -> Tensor:
            # All processes must send the same gradients, whichever their batches reach.
            for parameter in self._root.held:
                if parameter.requires_grad:
                    parameter.grad = torch.zeros_like(parameter)
            result = forward()
            if result is None:
                result = torch.zeros((), requires_grad=True)
            return result.clone()

        self._is_in_pass = True
        try:
            self._root(value).backward()
        finally:
            self._is_in_pass = False
            self.lend_shards()

    def lend_shards(self) -> None:
        for unit in self._units:
            unit.reshard()
            unit.lend(unit.held)
            unit.is_lent_whole = False

    @torch.no_grad()
    def lend_plain(self) -> None:
        """Gives the model whole parameters of its own, with which it needs no other process."""
        for unit in self._units:
            unit.lend([nn.Parameter(shard.full_tensor(), shard.requires_grad) for shard in unit.held])

    def cut(self, whole: Tensor) -> Any:
        """Without communication, and without keeping `whole` alive."""
        return distribute_tensor(whole.detach(), self._mesh, [Shard(0)], src_data_rank=None).clone()

    @staticmethod
    def is_shard(value: Any) -> bool:
        return isinstance(value, DTensor)

    @staticmethod
    def as_piece(value: Any) -> Any:
        return Piece(value.to_local(), tuple(value.shape)) if isinstance(value, DTensor) else value


def _aliases_by_unit(model: nn.Module, units: list[str]) -> dict[str, list[list[str]]]:
    """The root takes what several units share, and the norms, whose statistics cannot mix with half precision."""
    names_of = defaultdict(list)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if parameter.dim() == 0 or not parameter.is_contiguous():
            raise ConfigurationError(
                f"fsdp cannot shard {name}, which has no dimension or is not contiguous. "
                "Make it a contiguous vector or matrix, or use the ddp engine."
            )
        names_of[parameter].append(name)
    aliases_by_unit = defaultdict(list)
    for names in names_of.values():
        users = {_unit_around(name, units) for name in names}
        is_in_norm = isinstance(_locate(model, names[0]).module, _NormBase)
        owner = _ROOT if is_in_norm or len(users) > 1 else users.pop()
        aliases_by_unit[owner].append(names)
    return aliases_by_unit


def _unit_around(name: str, units: list[str]) -> str:
    return next((unit for unit in units if name.startswith(f"{unit}.")), _ROOT)


def _locate(model: nn.Module, name: str) -> _Slot:
    path, _, attribute = name.rpartition(".")
    return _Slot(model.get_submodule(path), attribute)


def _do_nothing() -> None:
    pass
