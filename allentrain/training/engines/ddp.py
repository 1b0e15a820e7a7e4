"""The engine that keeps a whole copy of the model in each process."""

from collections.abc import Mapping, Sequence
from typing import Any, override

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import Parameter

from allentrain import distributed
from allentrain.models import Model
from allentrain.training.engines.buckets import copy_from, summed
from allentrain.training.engines.checkpoint_pieces import Piece
from allentrain.training.engines.engine import Engine, Optimized, numbered_parameters
from allentrain.training.engines.parallel import ParallelEngine


@Engine.register("ddp")
class DdpEngine(ParallelEngine):
    """Adds up the processes' gradients once for each update.

    It does without `DistributedDataParallel`, which must know beforehand which parameters will have gradients, and of
    which kind. Here the processes agree on that afterwards, and send those gradients only.

    Args:
        shard_optimizer: Saves memory by giving each parameter one owner among the processes, which keeps its optimizer
            state, updates it and sends it to the others.
    """

    def __init__(self, model: Model, shard_optimizer: bool = False, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._shards_optimizer = shard_optimizer and not self._is_alone
        self._owners: dict[Tensor, int] = {}

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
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
    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        if self._is_alone:
            return list(numbers)
        parameters = self._parameters if using is None else list(using.parameters.values())
        has_rows = [_has_sparse_rows(parameter) for parameter in parameters]
        has_whole = [parameter.grad is not None and not _has_sparse_rows(parameter) for parameter in parameters]
        totals, whole_counts, row_counts = self._agree(numbers, has_whole, has_rows)
        dense = []
        sparse = []
        for parameter, ranks_with_whole, ranks_with_rows in zip(parameters, whole_counts, row_counts, strict=True):
            if ranks_with_whole:
                dense.append(parameter)
            elif ranks_with_rows:
                sparse.append(parameter)
        _add_up_gradients(dense, sparse)
        return totals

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


def _has_sparse_rows(parameter: Parameter) -> bool:
    gradient = parameter.grad
    return gradient is not None and gradient.is_sparse and gradient.sparse_dim() == 1


def _add_up_gradients(dense: list[Parameter], sparse: list[Parameter]) -> None:
    """Of a sparse gradient, only the rows that some process has touched are sent."""
    rows = _touched_rows(sparse)
    sums = summed([*map(_dense_gradient, dense), *map(_gradient_rows, sparse, rows)])
    for parameter, gradient in zip(dense, sums[: len(dense)], strict=True):
        parameter.grad = gradient if parameter.is_contiguous() else torch.empty_like(parameter).copy_(gradient)
    for parameter, indices, values in zip(sparse, rows, sums[len(dense) :], strict=True):
        parameter.grad = torch.sparse_coo_tensor(
            indices[None], values, parameter.shape, is_coalesced=True, check_invariants=False
        )


def _dense_gradient(parameter: Parameter) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense()


def _touched_rows(parameters: list[Parameter]) -> list[Tensor]:
    if not parameters:
        return []
    sizes = [len(parameter) for parameter in parameters]
    touched = parameters[0].new_zeros(sum(sizes), dtype=torch.uint8)
    for parameter, marks in zip(parameters, touched.split(sizes), strict=True):
        if parameter.grad is not None:
            marks[parameter.grad._indices()[0]] = 1
    dist.all_reduce(touched, dist.ReduceOp.MAX)
    return [marks.nonzero()[:, 0] for marks in touched.split(sizes)]


def _gradient_rows(parameter: Parameter, rows: Tensor) -> Tensor:
    values = parameter.new_zeros(len(rows), *parameter.shape[1:])
    if parameter.grad is not None:
        gradient = parameter.grad.coalesce()
        values[torch.searchsorted(rows, gradient.indices()[0])] = gradient.values()
    return values
