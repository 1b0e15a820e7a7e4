"""The host's copies of tensors that are on a device. Reading a copy does not wait for the device's work."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

_ATTRIBUTE = "_host_copy"


class _HostCopy(NamedTuple):
    make: Callable[[], Tensor | None]
    version: int
    """The device's tensor's. After a change in place, the copy is out of date."""

    def __reduce__(self) -> Any:
        return set, ()  # A tensor that is saved or copied has this in its place, which loads without running code.


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Sends a tensor without waiting, and keeps it for `on_host`."""
    if device.type == "cpu" or not tensor.is_cpu or tensor.requires_grad or torch.compiler.is_compiling():
        return tensor.to(device)
    may_pin = device.type == "cuda" and tensor.layout == torch.strided
    source = tensor.contiguous().pin_memory() if may_pin else tensor
    return _with_copy(source.to(device, non_blocking=True), lambda: source)


def on_host(tensor: Tensor) -> Tensor:
    """The tensor on the CPU, only to be read. It waits for the device unless the host has a copy."""
    copy = host_copy(tensor)
    return tensor.cpu() if copy is None else copy


def host_copy(tensor: Tensor) -> Tensor | None:
    """As `on_host`, but `None` in place of a wait."""
    if tensor.is_cpu:
        return tensor
    copy = None if torch.compiler.is_compiling() else getattr(tensor, _ATTRIBUTE, None)
    return copy.make() if isinstance(copy, _HostCopy) and copy.version == tensor._version else None


def on_both(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function(*tensors)`. If the host has copies of those, it works out its own copy of the result when asked."""
    result = function(*tensors)
    if result.is_cpu or torch.compiler.is_compiling() or any(result is tensor for tensor in tensors):
        return result

    @cache
    def make() -> Tensor | None:
        copies = list(map(host_copy, tensors))
        return None if any(copy is None for copy in copies) else function(*copies)

    return _with_copy(result, make)


def fetch_early(tensors: Sequence[Tensor]) -> None:
    """Starts to copy tensors from a GPU. Reading them later does not wait for the work that was queued meanwhile."""
    wanted = [tensor for tensor in tensors if tensor.is_cuda and not hasattr(tensor, _ATTRIBUTE)]
    if not wanted:
        return
    copies = [tensor.detach().to("cpu", non_blocking=True) for tensor in wanted]
    arrival = torch.cuda.current_stream(wanted[0].device).record_event()
    for tensor, copy in zip(wanted, copies, strict=True):
        _with_copy(tensor, _after(arrival, copy))


def _after(arrival: torch.cuda.Event, copy: Tensor) -> Callable[[], Tensor]:
    def make() -> Tensor:
        arrival.synchronize()
        return copy

    return make


def _with_copy(tensor: Tensor, make: Callable[[], Tensor | None]) -> Tensor:
    if not tensor.is_inference():  # Those do not count their changes.
        setattr(tensor, _ATTRIBUTE, _HostCopy(make, tensor._version))
    return tensor
