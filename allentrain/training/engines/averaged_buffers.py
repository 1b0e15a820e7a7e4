"""Keeps a model's buffers the same in every process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _NormBase

from allentrain.training.engines.buckets import summed


class _Snapshot(NamedTuple):
    """Enough to tell later whether a buffer has been replaced or written to."""

    tensor: Tensor
    writes: int

    def differs_from(self, other: "_Snapshot") -> bool:
        return self.tensor is not other.tensor or self.writes != other.writes


class _Slot(NamedTuple):
    """Where a buffer is kept. The tensor itself may be replaced."""

    module: torch.nn.Module
    name: str

    def get(self) -> Tensor:
        return getattr(self.module, self.name)

    def put(self, buffer: Tensor) -> None:
        setattr(self.module, self.name, buffer)

    def snapshot(self) -> _Snapshot:
        # The kernels of the norms do not count their writes to the running statistics.
        counted = "num_batches_tracked" if isinstance(self.module, _NormBase) else self.name
        return _Snapshot(self.get(), getattr(self.module, counted)._version)


class AveragedBuffers:
    """A buffer that forward passes change, such as batch norm's, becomes its mean over the processes that did so.

    Only the primary's are saved, so a process with buffers of its own could not be resumed.
    """

    def __init__(self, model: torch.nn.Module, is_exempt: Callable[[torch.nn.Module], bool]) -> None:
        modules = [module for module in model.modules() if not is_exempt(module)]
        self._slots = [_Slot(module, name) for module in modules for name, _ in module.named_buffers(recurse=False)]
        self.watch()

    def watch(self) -> None:
        self._seen = [slot.snapshot() for slot in self._slots]

    def changes(self) -> list[bool]:
        """For each buffer, whether this process has changed it since `watch`."""
        return [slot.snapshot().differs_from(seen) for slot, seen in zip(self._slots, self._seen, strict=True)]

    @torch.no_grad()
    def average(self, own_changes: Sequence[float], all_changes: Sequence[float]) -> None:
        """`all_changes` is the sum of every process's `changes`."""
        changed = [index for index, count in enumerate(all_changes) if count]
        parts = []
        for index in changed:
            buffer = self._slots[index].get()
            part = buffer if own_changes[index] else torch.zeros_like(buffer)
            parts.append(part.to(torch.float64))
        for index, total in zip(changed, summed(parts), strict=True):
            self._slots[index].get().copy_(total / all_changes[index])

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """The block works on copies."""
        originals = [slot.get() for slot in self._slots]
        for slot, buffer in zip(self._slots, originals, strict=True):
            slot.put(buffer.clone())
        try:
            yield
        finally:
            for slot, buffer in zip(self._slots, originals, strict=True):
                slot.put(buffer)
