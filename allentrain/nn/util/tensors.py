"""Small functions of tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


def weighted_sum(matrix: Tensor, attention: Tensor) -> Tensor:
    """Sums the rows of (batch, ..., rows, size) by (batch, ..., rows), which may have further dimensions of queries."""
    if attention.dim() == matrix.dim() == 3:
        return attention @ matrix
    while matrix.dim() <= attention.dim():
        matrix = matrix.unsqueeze(1)
    return (attention.unsqueeze(-2) @ matrix).squeeze(-2)


def logsumexp(tensor: Tensor, dim: int = -1, keepdim: bool = False) -> Tensor:
    return tensor.logsumexp(dim, keepdim)


def nan_safe_tensor_divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """0 where the denominator is."""
    return (numerator / denominator).masked_fill(denominator == 0, 0)


def clamp_tensor(tensor: Tensor, minimum: float, maximum: float) -> Tensor:
    """Of a sparse tensor too."""
    if not tensor.is_sparse:
        return tensor.clamp(minimum, maximum)
    clamped = tensor.coalesce().clone()
    clamped.values().clamp_(minimum, maximum)
    return clamped


def bucket_values(distances: Tensor, num_identity_buckets: int = 4, num_total_buckets: int = 10) -> Tensor:
    """Small values each have a bucket, and larger ones share one for each power of two."""
    by_power = distances.clamp(min=1).double().log2().long() + num_identity_buckets - 1
    return distances.where(distances <= num_identity_buckets, by_power).clamp(0, num_total_buckets - 1)


def add_positional_features(tensor: Tensor, min_timescale: float = 1.0, max_timescale: float = 1.0e4) -> Tensor:
    """Adds the sines of each position to the first half of its vector, and the cosines to the second."""
    _, length, size = tensor.shape
    rates = min_timescale * torch.logspace(0, -1, size // 2, max_timescale / min_timescale, device=tensor.device)
    angles = torch.arange(length, device=tensor.device).unsqueeze(1) * rates
    return tensor + torch.nn.functional.pad(torch.cat([angles.sin(), angles.cos()], dim=1), (0, size % 2))


def combine_initial_dims(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2) if tensor.dim() > 2 else tensor


def uncombine_initial_dims(tensor: Tensor, original_size: torch.Size) -> Tensor:
    """For the vectors that were looked up for combined ids."""
    return tensor.view(*original_size, tensor.size(-1)) if len(original_size) > 2 else tensor


def tensors_equal(tensor1: Any, tensor2: Any, tolerance: float = 1e-12) -> bool:
    """Through nested mappings, lists and tuples."""
    if isinstance(tensor1, Tensor) and isinstance(tensor2, Tensor):
        return tensor1.shape == tensor2.shape and bool(((tensor1.double() - tensor2.double()).abs() < tolerance).all())
    if isinstance(tensor1, list | tuple) and isinstance(tensor2, list | tuple):
        tensor1, tensor2 = dict(enumerate(tensor1)), dict(enumerate(tensor2))
    if isinstance(tensor1, Mapping) and isinstance(tensor2, Mapping):
        if tensor1.keys() != tensor2.keys():
            return False
        return all(tensors_equal(tensor1[key], tensor2[key], tolerance) for key in tensor1)
    return not isinstance(tensor1, Tensor) and not isinstance(tensor2, Tensor) and tensor1 == tensor2
