"""The base class of metrics, and the state that they declare."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any, NamedTuple

import torch

from allentrain.common import Registrable
from allentrain.nn.host import fetch_early, on_host, to_device

Merge = Callable[[Any, Any], Any]
Count = Callable[[torch.Tensor], None]

MAX_DEFERRED = 8
"""A device is never this many batches behind, so the oldest tensor has long since reached the host."""


class DeclaredState(NamedTuple):
    initial: Any
    merge: Merge


def add(first: Any, second: Any) -> Any:
    """Adds numbers and tensors, joins lists, and adds dicts key by key."""
    if not isinstance(first, dict):
        return first + second
    total = dict(first)
    for key, value in second.items():
        total[key] = add(first[key], value) if key in first else value
    return total


def running_total(total: Any, more: torch.Tensor) -> torch.Tensor:
    """The sum, on the device of `more`. A total starts on the CPU, and comes back there with a checkpoint."""
    return (to_device(total, more.device) if isinstance(total, torch.Tensor) else total) + more


class Metric(Registrable):
    """Is called with each batch's predictions, and read with `get_metric`.

    A metric that declares its attributes with `add_state` is reset, saved in checkpoints and merged over processes
    with no further code. It never communicates: `get_metric` simply finds the merged state in its attributes.
    """

    def add_state(self, name: str, initial: Any, merge: Merge = add) -> None:
        """Declares the attribute `name`: a number, a tensor, or a list or dict of those.

        `merge` combines the values of two processes. `initial` must leave a value unchanged when merged with it.
        """
        self._declared = self.declared_state | {name: DeclaredState(initial, merge)}
        setattr(self, name, deepcopy(initial))

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError

    def defer(self, count: Count, tensor: torch.Tensor) -> None:
        """Calls `count` with the tensor on the CPU. From a GPU, that is some batches later, or when the metric is read.

        So nothing waits for the device. The tensor must not be changed meanwhile.
        """
        if tensor.is_cpu:
            self.catch_up()
            count(tensor)
            return
        fetch_early([tensor])
        vars(self).setdefault("_deferred", deque()).append((count, tensor))
        self.catch_up(leaving=MAX_DEFERRED)

    def catch_up(self, leaving: int = 0) -> None:
        """Makes the calls that were deferred, the oldest first."""
        deferred = vars(self).get("_deferred", deque())
        while len(deferred) > leaving:
            count, tensor = deferred.popleft()
            count(on_host(tensor))

    def compute(self) -> Any:
        """The metric's value, from its state."""
        raise NotImplementedError

    def get_metric(self, reset: bool = False) -> Any:
        self.catch_up()
        value = self.compute()
        if reset:
            self.reset()
        return value

    def reset(self) -> None:
        vars(self).pop("_deferred", None)
        for name, declared in self.declared_state.items():
            setattr(self, name, deepcopy(declared.initial))

    @property
    def declared_state(self) -> dict[str, DeclaredState]:
        return getattr(self, "_declared", {})  # A subclass need not call any __init__.

    def state_dict(self) -> dict[str, Any]:
        """The declared state or, for a metric that declares none, every attribute that holds plain data."""
        self.catch_up()
        names = self.declared_state or [name for name, value in vars(self).items() if _is_plain(value)]
        return {name: _copy_to_cpu(getattr(self, name)) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).pop("_deferred", None)
        for name, value in state.items():
            current = getattr(self, name, None)
            if isinstance(current, dict) and isinstance(value, dict):  # It may be a Counter or a defaultdict.
                current.clear()
                dict.update(current, deepcopy(value))
            else:
                setattr(self, name, deepcopy(value))

    def merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        merged = dict(states[0])
        for name, declared in self.declared_state.items():
            merged[name] = reduce(declared.merge, [state.get(name, declared.initial) for state in states])
        return merged

    @staticmethod
    def detach_tensors(*tensors: Any) -> Iterable[Any]:
        return (tensor.detach() if isinstance(tensor, torch.Tensor) else tensor for tensor in tensors)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (int, float, bool, str, torch.Tensor)


def _copy_to_cpu(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        # A single number becomes Python's, which can be added to a tensor on any device.
        return value.item() if value.dim() == 0 and value.is_cuda else value.detach().to("cpu", copy=True)
    if isinstance(value, dict):
        return {key: _copy_to_cpu(item) for key, item in value.items()}
    return type(value)(map(_copy_to_cpu, value)) if type(value) in (list, tuple) else value
