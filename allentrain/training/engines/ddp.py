"""The engine that keeps a whole copy of the model in each process."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import Parameter
from typing_extensions import override

from allentrain import distributed
from allentrain.models import Model
from allentrain.training.engines.buckets import copy_from, summed
from allentrain.training.engines.checkpoint_pieces import Piece
from allentrain.training.engines.engine import Engine, Optimized
from allentrain.training.engines.parallel import ParallelEngine


@Engine.register("ddp")
class DdpEngine(ParallelEngine):
    """Adds up the processes' gradients once for each update.

    It does without `DistributedDataParallel`, which must know beforehand which parameters will have gradients, and of
    which kind. Here the processes agree on that afterwards, and send those gradients only.

    With `shard_optimizer`, each parameter has one owner, which keeps its state, updates it and sends it to the others.
    """

    def __init__(self, model: Model, shard_optimizer: bool = False, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._shards_optimizer = shard_optimizer and not self._is_alone
        self._owners: dict[Tensor, int] = {}

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        for optimized in optimizations.values() if self._shards_optimizer else ():
            loads = [0] * distributed.world_size()
            for parameter in sorted(_members(optimized), key=torch.numel, reverse=True):
                owner = self._owners.setdefault(parameter, loads.index(min(loads)))
                loads[owner] += parameter.numel()
                if owner != distributed.rank():
                    optimized.optimizer.state.pop(parameter, None)

    @override
    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        if self._is_alone:
            return list(numbers)
        parameters = self._parameters if using is None else list(using.parameters.values())
        has_rows = [
            each.grad is not None and each.grad.is_sparse and each.grad.sparse_dim() == 1 for each in parameters
        ]
        has_whole = [each.grad is not None and not rows for each, rows in zip(parameters, has_rows, strict=True)]
        totals, any_whole, any_rows = self._agree(numbers, has_whole, has_rows)
        dense = [each for each, whole in zip(parameters, any_whole, strict=True) if whole]
        sparse = [each for each, whole, rows in zip(parameters, any_whole, any_rows, strict=True) if rows and not whole]
        _add_up_gradients(dense, sparse)
        return totals

    @override
    def step(self, optimized: Optimized) -> None:
        if not self._shards_optimizer:
            super().step(optimized)
            return
        gradients = {each: each.grad for each in _members(optimized) if each.grad is not None}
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
        for index, values in state["state"].items() if self._shards_optimizer else ():
            state["state"][index] = {key: Piece(value) for key, value in values.items()}
        return state

    @override
    def load_optimizer_state(self, optimized: Optimized, state: dict[str, Any]) -> None:
        if self._shards_optimizer:
            members = _members(optimized)
            owned = {
                index: {key: value.value if isinstance(value, Piece) else value for key, value in values.items()}
                for index, values in state["state"].items()
                if self._owners[members[index]] == distributed.rank()
            }
            state = state | {"state": owned}
        super().load_optimizer_state(optimized, state)


def _members(optimized: Optimized) -> list[Parameter]:
    """In the order by which the optimizer numbers them in its state."""
    return [parameter for group in optimized.optimizer.param_groups for parameter in group["params"]]


def _add_up_gradients(dense: list[Parameter], sparse: list[Parameter]) -> None:
    """Of a sparse gradient, only the rows that some process has touched are sent."""
    rows = _touched_rows(sparse)
    own = [torch.zeros_like(each) if each.grad is None else each.grad.to_dense() for each in dense]
    sums = summed([*own, *map(_gradient_rows, sparse, rows)])
    for parameter, gradient in zip(dense, sums, strict=False):
        parameter.grad = gradient if parameter.is_contiguous() else torch.empty_like(parameter).copy_(gradient)
    for parameter, indices, values in zip(sparse, rows, sums[len(dense) :], strict=True):
        parameter.grad = torch.sparse_coo_tensor(
            indices[None], values, parameter.shape, is_coalesced=True, check_invariants=False
        )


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
