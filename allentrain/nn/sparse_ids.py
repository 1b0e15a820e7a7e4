"""Padded ids as a sparse tensor, which is how a batch with a very long word holds its characters."""

import math

import torch
from torch import Tensor


def sparse_ids(indices: Tensor, ids: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`indices` are in order, and distinct."""
    return torch.sparse_coo_tensor(indices, ids, shape, is_coalesced=True, check_invariants=False)


def as_dense(ids: Tensor) -> Tensor:
    return ids.to_dense() if getattr(ids, "is_sparse", False) else ids


def flatten_leading(ids: Tensor, last_dim: int) -> Tensor:
    """`ids.flatten(0, last_dim)`, which torch lacks for a sparse tensor."""
    if not ids.is_sparse:
        return ids.flatten(0, last_dim)
    ids = ids.coalesce()
    kept = last_dim + 1  # The first dimension that stays as it is.
    rows = torch.zeros_like(ids.values())
    for index, size in zip(ids.indices()[:kept], ids.shape[:kept], strict=True):
        rows = rows * size + index
    indices = torch.cat([rows.unsqueeze(0), ids.indices()[kept:]])
    return sparse_ids(indices, ids.values(), (math.prod(ids.shape[:kept]), *ids.shape[kept:]))


def has_ids(ids: Tensor, padding_id: int) -> Tensor:
    """`(ids != padding_id).any(-1)` of a sparse tensor."""
    ids = ids.coalesce()
    mask = torch.zeros(ids.shape[:-1], dtype=torch.bool, device=ids.device)
    mask[tuple(ids.indices()[:-1, ids.values() != padding_id])] = True
    return mask
