"""Keeps a model's buffers the same in every process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _NormBase

from allentrain.training.engines.buckets import summed


class SharedBuffers:
    """A buffer that forward passes change, such as batch norm's, becomes its mean over the processes that did so.

    Only the primary's are saved, so a process with buffers of its own could not be resumed.
    """

    def __init__(self, model: torch.nn.Module, is_exempt: Callable[[torch.nn.Module], bool]) -> None:
        modules = [module for module in model.modules() if not is_exempt(module)]
        self._places = [(module, name) for module in modules for name, _ in module.named_buffers(recurse=False)]
        self.watch()

    def watch(self) -> None:
        self._seen = [_look(module, name) for module, name in self._places]

    def changes(self) -> list[bool]:
        """For each buffer, whether this process has changed it since `watch`."""
        now = [_look(module, name) for module, name in self._places]
        return [new is not old or count != before for (new, count), (old, before) in zip(now, self._seen, strict=True)]

    @torch.no_grad()
    def average(self, own_changes: Sequence[float], all_changes: Sequence[float]) -> None:
        rows = zip(self._places, own_changes, all_changes, strict=True)
        changed = [(getattr(*place), own, count) for place, own, count in rows if count]
        parts = [(buffer if own else torch.zeros_like(buffer)).to(torch.float64) for buffer, own, _ in changed]
        for (buffer, _, count), total in zip(changed, summed(parts), strict=True):
            buffer.copy_(total / count)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """The block works on copies."""
        originals = [getattr(*place) for place in self._places]
        for (module, name), buffer in zip(self._places, originals, strict=True):
            setattr(module, name, buffer.clone())
        try:
            yield
        finally:
            for (module, name), buffer in zip(self._places, originals, strict=True):
                setattr(module, name, buffer)


def _look(module: torch.nn.Module, name: str) -> tuple[Tensor, int]:
    # The kernels of the norms do not count their writes to the running statistics.
    counted = getattr(module, "num_batches_tracked" if isinstance(module, _NormBase) else name)
    return getattr(module, name), counted._version
