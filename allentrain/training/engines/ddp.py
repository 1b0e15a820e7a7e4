"""The engine that keeps a whole copy of the model in each process."""

from collections.abc import Mapping, Sequence
from typing import Any, override

import torch
from torch import Tensor
from torch.nn import Parameter

from allentrain import distributed
from allentrain.data import TensorDict
from allentrain.models import Model
from allentrain.training.engines.buckets import copy_from
from allentrain.training.engines.checkpoint_pieces import Piece
from allentrain.training.engines.engine import Engine, Optimized, Run, Weigh, numbered_parameters
from allentrain.training.engines.gradient_sums import add_up_gradients, has_sparse_rows, tables_of
from allentrain.training.engines.overlap import Overlap
from allentrain.training.engines.parallel import ParallelEngine


@Engine.register("ddp")
class DdpEngine(ParallelEngine):
    """Adds up the processes' gradients once for each update.

    Where it can, `DistributedDataParallel` does that during the last backward pass. For the rest, such as several
    optimizers and embedding tables, the processes agree afterwards which gradients exist, and send only those.

    Args:
        shard_optimizer: Saves memory by giving each parameter one owner among the processes, which keeps its optimizer
            state, updates it and sends it to the others.
    """

    def __init__(self, model: Model, shard_optimizer: bool = False, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._shards_optimizer = shard_optimizer and not self._is_alone
        self._owners: dict[Tensor, int] = {}
        self._tables = tables_of(model)
        self._overlap: Overlap | None = None
        self._added_up: set[Parameter] = set()

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        # Optimizers that take turns need only their own gradients.
        if len(optimizations) == 1 and not self._is_alone and not self._passes_communicate:
            self._overlap = Overlap([parameter for parameter in self._parameters if parameter not in self._tables])
        if self._shards_optimizer:
            for optimized in optimizations.values():
                self._assign_owners(optimized)

    def _assign_owners(self, optimized: Optimized) -> None:
        """Each parameter, from the largest down, goes to the process that has the fewest numbers so far."""
        loads = [0] * distributed.world_size()
        for parameter in sorted(numbered_parameters(optimized), key=torch.numel, reverse=True):
            owner = self._owners.setdefault(parameter, loads.index(min(loads)))
            loads[owner] += parameter.numel()
            if owner != distributed.rank():
                optimized.optimizer.state.pop(parameter, None)

    @override
    def backward(self, group: Sequence[TensorDict], run: Run, weigh: Weigh) -> None:
        if self._overlap is None:
            super().backward(group, run, weigh)
            return
        super().backward(group[:-1], run, weigh)
        value = weigh(group[-1], run(len(group) - 1, group[-1])) if group else None
        self._added_up = self._overlap.backward(value)

    @override
    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        if self._is_alone:
            return list(numbers)
        parameters = self._parameters if using is None else list(using.parameters.values())
        has_rows = [has_sparse_rows(parameter) for parameter in parameters]
        has_whole = [parameter.grad is not None and not has_sparse_rows(parameter) for parameter in parameters]
        totals, whole_counts, row_counts = self._agree(numbers, has_whole, has_rows)
        dense = []
        tables = []
        sparse = []
        for parameter, ranks_with_whole, ranks_with_rows in zip(parameters, whole_counts, row_counts, strict=True):
            if parameter in self._added_up:
                if ranks_with_whole < distributed.world_size():  # A graph led to it, and yet no gradient came.
                    parameter.grad = None
            elif ranks_with_whole and parameter in self._tables:
                tables.append(parameter)
            elif ranks_with_whole:
                dense.append(parameter)
            elif ranks_with_rows:
                sparse.append(parameter)
        add_up_gradients(dense, tables, sparse)
        return totals

    @override
    def finish(self) -> None:
        if self._overlap is not None:
            self._overlap.release()

    @override
    def step(self, optimized: Optimized) -> None:
        if not self._shards_optimizer:
            super().step(optimized)
            return
        parameters = numbered_parameters(optimized)
        gradients = {parameter: parameter.grad for parameter in parameters if parameter.grad is not None}
        for parameter in gradients:
            if self._owners[parameter] != distributed.rank():
                parameter.grad = None
        super().step(optimized)
        for parameter, gradient in gradients.items():
            parameter.grad = gradient
        for rank in range(distributed.world_size()):
            copy_from(rank, [parameter for parameter in gradients if self._owners[parameter] == rank])

    @override
    def optimizer_state(self, optimized: Optimized) -> dict[str, Any]:
        state = super().optimizer_state(optimized)
        if self._shards_optimizer:
            for index, values in state["state"].items():
                state["state"][index] = {key: Piece(value) for key, value in values.items()}
        return state

    @override
    def load_optimizer_state(self, optimized: Optimized, state: dict[str, Any]) -> None:
        if self._shards_optimizer:
            parameters = numbered_parameters(optimized)
            owned = {
                index: {key: value.value if isinstance(value, Piece) else value for key, value in values.items()}
                for index, values in state["state"].items()
                if self._owners[parameters[index]] == distributed.rank()
            }
            state = state | {"state": owned}
        super().load_optimizer_state(optimized, state)
