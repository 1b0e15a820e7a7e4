"""Rounds sizes up to a few, as a CUDA graph or a compiled kernel fits one shape only."""

from torch import Tensor, nn


def bucket(size: int, finest: int = 8, per_doubling: int = 4) -> int:
    """Rounds up to a multiple of `finest`, and to one of `per_doubling` sizes between two powers of two."""
    power_below = 1 << max(size.bit_length() - 1, 0)
    step = max(finest, power_below // per_doubling)
    return max(step, -(-size // step) * step)


def padded_to_buckets(tensor: Tensor, dims: int = 2) -> Tensor:
    """With zeros at the end of each of its first `dims` dimensions."""
    extras = [bucket(size) - size if dim < dims else 0 for dim, size in enumerate(tensor.shape)]
    if not any(extras):
        return tensor
    return nn.functional.pad(tensor, [edge for extra in reversed(extras) for edge in (0, extra)])
