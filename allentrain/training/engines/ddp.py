"""The engine that keeps a whole copy of the model in each process."""

from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from overrides import override
from torch import Tensor
from torch.nn import Parameter

from allentrain import distributed
from allentrain.training.engines.buckets import summed
from allentrain.training.engines.engine import Engine, Optimized
from allentrain.training.engines.parallel import ParallelEngine


@Engine.register("ddp")
class DdpEngine(ParallelEngine):
    """Adds up the processes' gradients once for each update.

    It does without `DistributedDataParallel`, which must know beforehand which parameters will have gradients, and of
    which kind. Here the processes agree on that afterwards, and send those gradients only.
    """

    @override
    def differentiate(self, share: Callable[[], Tensor | None], sync: bool) -> None:
        super().differentiate(share, sync)
        if sync:
            self.combine([], None)

    @override
    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        if not distributed.is_distributed():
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
