"""What the engines for several processes have in common."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _NormBase

from allentrain import distributed
from allentrain.models import Model
from allentrain.training.engines.buckets import copy_from, summed
from allentrain.training.engines.engine import Engine


class ParallelEngine(Engine):
    """Starts every process from the primary's weights, and keeps their buffers equal. Alone, it is `single`."""

    is_parallel = True

    def __init__(self, model: Model, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._buffers = SharedBuffers(model)
        if distributed.is_distributed():
            copy_from(0, [*model.parameters(), *model.buffers()])
        self._buffers.watch()

    def _agree(self, *lists: Sequence[float]) -> list[list[float]]:
        """Adds up each number over the processes. The same all-reduce tells which buffers have changed."""
        lists = (*lists, self._buffers.changes())
        totals = iter(distributed.all_sum(list(chain.from_iterable(lists))))
        *sums, changes = (list(islice(totals, len(each))) for each in lists)
        self._buffers.average(lists[-1], changes)
        return sums


class SharedBuffers:
    """A buffer that forward passes change, such as batch norm's, becomes its mean over the processes that did so.

    Only the primary's are saved, so a process with buffers of its own could not be resumed.
    """

    def __init__(self, model: torch.nn.Module) -> None:
        self._places = [(module, name) for module in model.modules() for name, _ in module.named_buffers(recurse=False)]
        self._seen: list[tuple[Tensor, int]] = []

    def watch(self) -> None:
        self._seen = [self._look(module, name) for module, name in self._places]

    def changes(self) -> list[bool]:
        now = [self._look(module, name) for module, name in self._places]
        return [new is not old or count != before for (new, count), (old, before) in zip(now, self._seen, strict=True)]

    def _look(self, module: torch.nn.Module, name: str) -> tuple[Tensor, int]:
        # The kernels of the norms do not count their writes to the running statistics.
        counted = module.num_batches_tracked if isinstance(module, _NormBase) else getattr(module, name)
        assert counted is not None
        return getattr(module, name), counted._version

    @torch.no_grad()
    def average(self, own_changes: Sequence[float], all_changes: Sequence[float]) -> None:
        rows = zip(self._places, own_changes, all_changes, strict=True)
        changed = [(getattr(*place), own, count) for place, own, count in rows if count]
        parts = [buffer.to(torch.float64) * own for buffer, own, _ in changed]
        for (buffer, _, count), total in zip(changed, summed(parts), strict=True):
            buffer.copy_(total / count)
        self.watch()
