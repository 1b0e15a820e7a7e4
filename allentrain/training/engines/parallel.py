"""What the engines for several processes have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, override

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.data import TensorDict
from allentrain.metrics import MetricSet
from allentrain.models import Model
from allentrain.training.engines.averaged_buffers import AveragedBuffers
from allentrain.training.engines.buckets import copy_from
from allentrain.training.engines.engine import Engine, Run, Weigh
from allentrain.training.engines.sync_batch_norm import Role, synchronize_batch_norms

Pass = Callable[[], Tensor | None]
"""Runs forward, and gives the number to back-propagate."""


class Arrival(NamedTuple):
    """A gradient that a backward pass has made for the parameter of that name."""

    name: str
    role: Role | None


class _Plan(NamedTuple):
    """How many passes every process makes, and the batch that this one runs once it has none of its own left."""

    passes: int
    stand_in: TensorDict | None


class ParallelEngine(Engine):
    """Starts every process from the primary's weights, and keeps their buffers equal. Alone, it is `single`.

    If the model's own passes communicate, all processes must make equally many. One that is short of batches then runs
    a stand-in: a batch of which neither the gradients nor the metrics are kept.

    Args:
        sync_batch_norm: Batch norm takes its mean and variance over the batches of all processes together. Otherwise
            each uses its own batch, and the running statistics are averaged after each update.
    """

    is_parallel = True

    def __init__(self, model: Model, sync_batch_norm: bool = False, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._is_alone = not distributed.is_distributed()
        self._syncs_batch_norm = sync_batch_norm
        self._role: Role | None = None
        self._arrivals: list[Arrival] = []
        self._pass_cleanup = ExitStack()
        self._buffers = AveragedBuffers(model, lambda module: sync_batch_norm and isinstance(module, _BatchNorm))
        if sync_batch_norm:
            synchronize_batch_norms(model, lambda: self._role)
        if not self._is_alone:
            copy_from(0, [*model.parameters(), *model.buffers()])

    @property
    def _passes_communicate(self) -> bool:
        """Whether the processes exchange anything inside a pass, and so must make equally many."""
        return self._syncs_batch_norm

    @property
    def _needs_stand_ins(self) -> bool:
        """Whether a process can take part in a pass only by running the model on a batch."""
        return self._syncs_batch_norm

    @override
    def backward(self, group: Sequence[TensorDict], run: Run, weigh: Weigh) -> None:
        if self._is_alone:
            super().backward(group, run, weigh)
            return
        self._buffers.watch()
        self._arrivals.clear()
        if not self._passes_communicate:
            super().backward(group, run, weigh)
            return
        plan = self._plan_passes(group)
        for index in range(plan.passes):
            is_own = index < len(group)
            batch = group[index] if is_own else plan.stand_in
            forward = partial(self._forward_pass, index, batch, run, weigh)
            with self._passing_as("batch" if is_own else "stand_in"):
                self._make_pass(forward, is_last=index == plan.passes - 1)

    def _plan_passes(self, group: Sequence[TensorDict]) -> _Plan:
        sizes = number_of_every_rank(len(group))
        passes = int(max(sizes))
        if not passes or not self._needs_stand_ins:
            return _Plan(passes, stand_in=None)
        if min(sizes) > 0:
            return _Plan(passes, stand_in=group[-1])
        # Some process has no batch at all, so the one with the most lends its first.
        lender = sizes.index(passes)
        offer = group[0] if distributed.rank() == lender else None
        return _Plan(passes, stand_in=distributed.all_gather(offer)[lender])

    @contextmanager
    def _passing_as(self, role: Role) -> Iterator[None]:
        """Holds the role for one pass. A stand-in leaves no trace in the metrics or the buffers."""
        self._role = role
        try:
            with self._pass_cleanup:
                if role == "stand_in":
                    self._pass_cleanup.enter_context(MetricSet(self.model).preserved())
                    self._pass_cleanup.enter_context(self._buffers.preserved())
                yield
        finally:
            self._role = None

    def _forward_pass(self, index: int, batch: TensorDict | None, run: Run, weigh: Weigh) -> Tensor | None:
        if batch is None:
            return None
        loss = run(index, batch)
        if self._role == "batch":
            value = weigh(batch, loss)
            if value is not None or not self._needs_stand_ins:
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
        value = forward()
        if value is not None:
            value.backward()

    def _listen_to(self, parameters: Mapping[str, torch.nn.Parameter]) -> None:
        """For this pass, notes each gradient as it arrives, and drops it if the pass does not count."""

        def receive(name: str, gradient: Tensor) -> Tensor | None:
            self._arrivals.append(Arrival(name, self._role))
            return None if self._role == "batch" else torch.zeros_like(gradient)

        for name, parameter in parameters.items():
            if parameter.requires_grad:
                hook = parameter.register_hook(partial(receive, name))
                self._pass_cleanup.callback(hook.remove)

    def _reached(self, names: Sequence[str]) -> list[bool]:
        """Whether one of this process's own batches has given each of these parameters a gradient."""
        reached = {arrival.name for arrival in self._arrivals if arrival.role == "batch"}
        return [name in reached for name in names]

    def _agree(self, *lists: Sequence[float]) -> list[list[float]]:
        """Adds up each number over the processes. The same all-reduce tells which buffers have changed."""
        own_changes = self._buffers.changes()
        totals = iter(distributed.all_sum([*chain.from_iterable(lists), *own_changes]))
        sums = [list(islice(totals, len(numbers))) for numbers in lists]
        self._buffers.average(own_changes, all_changes=list(totals))
        return sums


def number_of_every_rank(number: float) -> list[float]:
    """Every process's number, by one all-reduce."""
    numbers: list[float] = [0] * distributed.world_size()
    numbers[distributed.rank()] = number
    return distributed.all_sum(numbers)
