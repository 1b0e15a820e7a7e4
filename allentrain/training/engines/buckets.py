"""Collectives on many tensors at once, as each call has a fixed cost."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

BUCKET_BYTES = 32 * 2**20


def summed(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Each tensor's sum over the processes. The arguments may be overwritten."""
    return _exchanged(tensors, dist.all_reduce)


@torch.no_grad()
def copy_from(source: int, tensors: Sequence[Tensor]) -> None:
    """Gives the tensors the values that they have in the process `source`."""
    values = _exchanged(tensors, partial(dist.broadcast, src=source))
    if source != dist.get_rank():
        for tensor, value in zip(tensors, values, strict=True):
            tensor.copy_(value)


def _exchanged(tensors: Sequence[Tensor], collective: Callable[..., Any]) -> list[Tensor]:
    results = list(tensors)
    pending = []
    for bucket in _buckets(tensors):
        parts = [tensors[index].detach().reshape(-1) for index in bucket]
        flat = torch.cat(parts) if len(parts) > 1 else parts[0].contiguous()
        pending.append(collective(flat, async_op=True))
        for index, part in zip(bucket, flat.split([len(part) for part in parts]), strict=True):
            results[index] = part.view(tensors[index].shape)
    for work in pending:
        work.wait()
    return results


def _buckets(tensors: Iterable[Tensor]) -> Iterator[list[int]]:
    """Positions of tensors of one type. A large tensor travels alone, and so is not copied."""
    buckets: dict[torch.dtype, list[int]] = defaultdict(list)
    sizes: dict[torch.dtype, int] = defaultdict(int)
    for index, tensor in enumerate(tensors):
        if tensor.nbytes >= BUCKET_BYTES:
            yield [index]
        elif tensor.nbytes:
            buckets[tensor.dtype].append(index)
            sizes[tensor.dtype] += tensor.nbytes
            if sizes[tensor.dtype] >= BUCKET_BYTES:
                del sizes[tensor.dtype]
                yield buckets.pop(tensor.dtype)
    yield from buckets.values()
