"""Finds what would make the host wait for a GPU. It needs none: torch's `meta` device stands in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

_READS = "reads a tensor's values"
_SHAPES = "makes a tensor whose shape depends on another's values"
_SENDS = "copies from the host without non_blocking"

_CONSTRUCTORS = (torch.tensor, torch.as_tensor, torch.asarray)
_INDEXERS = (Tensor.__getitem__, Tensor.__setitem__)
_INDEXING_OPERATORS = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class WouldWait(Exception):
    """The message says what the code does, as in "reads a tensor's values"."""


@contextmanager
def refusing_waits() -> Iterator[None]:
    """Raises `WouldWait` where the block would wait, were its tensors on a GPU in place of `meta`."""
    with _Functions(), _Operators():
        yield


class _Functions(TorchFunctionMode):
    """Sees Python's lists and numbers go to the device, which no operator does on `meta`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.get_device and args[0].is_meta:
            raise NotImplementedError("meta has no number, so this code would take it for the CPU.")
        if func in _INDEXERS and args[0].is_meta:
            _check_indexing(*args[1:])
        result = func(*args, **kwargs or {})
        if func in _CONSTRUCTORS or func is Tensor.new_tensor:
            source = args[-1] if args else None
            if result.is_meta and result.numel() and not _is_on_device(source):
                raise WouldWait(_SENDS)
        return result


def _check_indexing(index: Any, value: Any = None) -> None:
    parts = index if isinstance(index, tuple) else (index,)
    if any(isinstance(part, list) for part in parts):
        raise WouldWait(_SENDS)
    tensors = [part for part in parts if isinstance(part, Tensor) and part.dim()]
    if isinstance(value, int | float) and tensors and not _is_one_mask(tensors):
        raise WouldWait(_SENDS)


class _Operators(TorchDispatchMode):
    """Sees the backward pass too."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if reason := _reason_to_wait(func, args, kwargs):
            raise WouldWait(reason)
        return func(*args, **kwargs)


def _reason_to_wait(func: Any, args: Any, kwargs: dict[str, Any]) -> str | None:
    if func is aten._to_copy.default:
        return _copy_waits(args[0], kwargs.get("device") or args[0].device, kwargs.get("non_blocking", False))
    if func is aten.copy_.default:
        is_fill = args[1].is_cpu and args[1].dim() == 0
        return None if is_fill else _copy_waits(args[1], args[0].device, any(args[2:]))
    if not any(map(_is_on_device, args)):
        return None
    if func.overloadpacket in _INDEXING_OPERATORS:
        return _indexing_waits([index for index in args[1] if index is not None], *args[2:3])
    if torch.Tag.data_dependent_output in func.tags:
        return _READS
    if func is aten.masked_scatter_backward.default:  # It has a masked_select inside.
        return _SHAPES
    if torch.Tag.dynamic_output_shape in func.tags and kwargs.get("output_size") is None:
        return _SHAPES
    return None


def _copy_waits(source: Tensor, target: torch.device, non_blocking: bool) -> str | None:
    if source.device == target or not source.numel():
        return None
    if non_blocking:
        if source.is_meta:
            raise NotImplementedError("meta has no values to send.")
        return None
    return _READS if source.is_meta else _SENDS


def _indexing_waits(indices: list[Tensor], value: Tensor | None = None) -> str | None:
    if value is not None and value.dim() == 0 and _is_one_mask(indices):  # torch makes a masked_fill of it.
        return None
    if any(index.is_cpu for index in indices):
        return _SENDS
    return _SHAPES if any(index.dtype == torch.bool for index in indices) else None


def _is_one_mask(indices: list[Tensor]) -> bool:
    return len(indices) == 1 and indices[0].dtype == torch.bool


def _is_on_device(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_meta
