"""What the engines for several processes have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm
from typing_extensions import override

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.data import TensorDict
from allentrain.metrics import MetricSet
from allentrain.models import Model
from allentrain.training.engines.batch_norm import Role, synchronize_batch_norms
from allentrain.training.engines.buckets import copy_from
from allentrain.training.engines.buffers import SharedBuffers
from allentrain.training.engines.engine import Engine, Run, Share

Pass = Callable[[], Tensor | None]
"""Runs forward, and gives the number to back-propagate."""


class ParallelEngine(Engine):
    """Starts every process from the primary's weights, and keeps their buffers equal. Alone, it is `single`.

    If the model's own passes communicate, all processes must make equally many. One that is short of batches then runs
    a stand-in: a batch of which neither the gradients nor the metrics are kept.
    """

    is_parallel = True

    def __init__(self, model: Model, sync_batch_norm: bool = False, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._is_alone = not distributed.is_distributed()
        self._passes_communicate = self._needs_stand_ins = sync_batch_norm
        self._role: Role | None = None
        self._arrivals: list[tuple[str, Role | None]] = []
        self._buffers = SharedBuffers(model, lambda module: sync_batch_norm and isinstance(module, _BatchNorm))
        if sync_batch_norm:
            synchronize_batch_norms(model, lambda: self._role)
        if not self._is_alone:
            copy_from(0, [*model.parameters(), *model.buffers()])

    @override
    def backward(self, group: Sequence[TensorDict], run: Run, share: Share) -> None:
        if self._is_alone:
            super().backward(group, run, share)
            return
        self._buffers.watch()
        self._arrivals.clear()
        if not self._passes_communicate:
            super().backward(group, run, share)
            return
        passes, stand_in = self._plan_passes(group)
        for index in range(passes):
            self._role = "batch" if index < len(group) else "stand_in"
            batch = group[index] if index < len(group) else stand_in
            with ExitStack() as self._pass:
                self._pass.callback(setattr, self, "_role", None)
                if self._role == "stand_in":
                    self._pass.enter_context(self._leaving_no_trace())
                self._make_pass(partial(self._forward_pass, index, batch, run, share), is_last=index == passes - 1)

    def _plan_passes(self, group: Sequence[TensorDict]) -> tuple[int, TensorDict | None]:
        sizes = each_rank(len(group))
        if not (self._needs_stand_ins and max(sizes)):
            return int(max(sizes)), None
        if min(sizes):
            return int(max(sizes)), group[-1]
        lender = sizes.index(max(sizes))
        return int(max(sizes)), distributed.all_gather(group[0] if distributed.rank() == lender else None)[lender]

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        with MetricSet(self.model).preserved(), self._buffers.preserved():
            yield

    def _forward_pass(self, index: int, batch: TensorDict | None, run: Run, share: Share) -> Tensor | None:
        if batch is None:
            return None
        loss = run(index, batch)
        if self._role == "batch":
            if (value := share(batch, loss)) is not None or not self._needs_stand_ins:
                return value
            self._role = "weightless"
        if loss.value is None or not loss.value.requires_grad:
            raise ConfigurationError(
                "A batch's loss does not depend on the weights, but this engine needs a backward pass for every batch."
                "\nReturn the usual loss with a loss_weight of 0, or use the ddp engine without sync_batch_norm."
            )
        return loss.value * 0

    def _make_pass(self, forward: Pass, is_last: bool) -> None:
        """One forward and backward pass, which every process makes at the same time."""
        self._listen_to(dict(self.model.named_parameters()))
        if (value := forward()) is not None:
            value.backward()

    def _listen_to(self, parameters: Mapping[str, torch.nn.Parameter]) -> None:
        """For this pass, notes each gradient as it arrives, and drops it if the pass does not count."""

        def receive(name: str, gradient: Tensor) -> Tensor | None:
            self._arrivals.append((name, self._role))
            return None if self._role == "batch" else torch.zeros_like(gradient)

        for name, parameter in parameters.items():
            if parameter.requires_grad:
                self._pass.callback(parameter.register_hook(partial(receive, name)).remove)

    def _reached(self, names: Sequence[str]) -> list[bool]:
        """Whether one of this process's own batches has given each of these parameters a gradient."""
        reached = {name for name, role in self._arrivals if role == "batch"}
        return [name in reached for name in names]

    def _agree(self, *lists: Sequence[float]) -> list[list[float]]:
        """Adds up each number over the processes. The same all-reduce tells which buffers have changed."""
        lists = (*lists, self._buffers.changes())
        totals = iter(distributed.all_sum(list(chain.from_iterable(lists))))
        *sums, changes = (list(islice(totals, len(each))) for each in lists)
        self._buffers.average(lists[-1], changes)
        return sums


def each_rank(number: float) -> list[float]:
    """Every process's number, by one all-reduce."""
    return distributed.all_sum(
        [number if rank == distributed.rank() else 0 for rank in range(distributed.world_size())]
    )
