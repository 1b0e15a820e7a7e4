"""Adds up gradients after the backward pass. Of an embedding table's, only the rows that some process used are sent."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import Parameter

from allentrain.training.engines.buckets import summed

LEAST_TABLE_BYTES = 2**20
"""To agree on the rows of a smaller table takes longer than to send them all."""


def tables_of(model: torch.nn.Module) -> set[Parameter]:
    """The weights of the large or sparse embeddings. Theirs are the last gradients of a pass, and mostly zeros."""
    tables = set()
    for module in model.modules():
        is_sparse = getattr(module, "sparse", None)
        if not isinstance(is_sparse, bool):
            continue
        for parameter in module.parameters(recurse=False):
            if parameter.dim() == 2 and (is_sparse or parameter.nbytes >= LEAST_TABLE_BYTES):
                tables.add(parameter)
    return tables


def has_sparse_rows(parameter: Parameter) -> bool:
    gradient = parameter.grad
    return gradient is not None and gradient.is_sparse and gradient.sparse_dim() == 1


@torch.no_grad()
def add_up_gradients(dense: list[Parameter], tables: list[Parameter], sparse: list[Parameter]) -> None:
    """Every process names the same parameters, even if it has no gradient for one. Those of `tables` end dense."""
    for parameter in [*dense, *tables]:
        parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense()
    rows = _touched_rows([*tables, *sparse])
    for table in tables:
        if 2 * len(rows[table]) > len(table):  # As when an output layer shares it.
            del rows[table]
    parameters = [*dense, *tables, *sparse]
    sums = summed([_part_to_send(parameter, rows.get(parameter)) for parameter in parameters])
    stay_sparse = set(sparse)
    for parameter, total in zip(parameters, sums, strict=True):
        if parameter in stay_sparse:
            parameter.grad = torch.sparse_coo_tensor(
                rows[parameter][None], total, parameter.shape, is_coalesced=True, check_invariants=False
            )
        elif parameter in rows:
            _gradient(parameter).index_copy_(0, rows[parameter], total)
        else:
            parameter.grad = total if parameter.is_contiguous() else torch.empty_like(parameter).copy_(total)


def _gradient(parameter: Parameter) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad


def _touched_rows(parameters: Sequence[Parameter]) -> dict[Parameter, Tensor]:
    if not parameters:
        return {}
    sizes = [len(parameter) for parameter in parameters]
    touched = parameters[0].new_zeros(sum(sizes), dtype=torch.uint8)
    marks_of = dict(zip(parameters, touched.split(sizes), strict=True))
    for parameter, marks in marks_of.items():
        gradient = parameter.grad
        if gradient is None:
            continue
        if gradient.is_sparse:
            marks[gradient._indices()[0]] = 1
        else:  # By its bytes, which is six times as quick as `any`.
            marks.copy_(gradient.contiguous().view(torch.uint8).amax(1))
    dist.all_reduce(touched, dist.ReduceOp.MAX)
    return {parameter: marks.nonzero()[:, 0] for parameter, marks in marks_of.items()}


def _part_to_send(parameter: Parameter, rows: Tensor | None) -> Tensor:
    if rows is None:
        return _gradient(parameter)
    gradient = parameter.grad
    if gradient is not None and not gradient.is_sparse:
        return gradient.index_select(0, rows)
    values = parameter.new_zeros(len(rows), *parameter.shape[1:])
    if gradient is not None:
        gradient = gradient.coalesce()
        values[torch.searchsorted(rows, gradient.indices()[0])] = gradient.values()
    return values
