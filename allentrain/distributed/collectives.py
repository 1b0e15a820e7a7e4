"""This process among the others, and the few collectives. Every rank must call each of those, in the same order."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from allentrain.common.runtime.cores import usable_cores


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def is_distributed() -> bool:
    return world_size() > 1


def rank() -> int:
    return dist.get_rank() if is_distributed() else 0


def is_primary() -> bool:
    return rank() == 0


def keep_to_own_cores() -> None:
    """torch knows nothing of a container's quota, or of SLURM."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))


def all_sum(numbers: Sequence[float]) -> list[float]:
    """Adds up each number over the ranks, in one all-reduce."""
    if not is_distributed():
        return list(numbers)
    totals = torch.tensor(numbers, dtype=torch.float64)
    dist.all_reduce(totals)
    return totals.tolist()


def all_gather[T](value: T) -> list[T]:
    """Every rank's value, in rank order."""
    values = [value] * world_size()
    if is_distributed():
        dist.all_gather_object(values, value)
    return values


def gather[T](value: T) -> list[T]:
    """On the primary, every rank's value in rank order. On the others, nothing."""
    values = [value] * world_size() if is_primary() else []
    if is_distributed():
        dist.gather_object(value, values or None)
    return values


def broadcast[T](value: T) -> T:
    """The primary's value."""
    holder = [value]
    if is_distributed():
        dist.broadcast_object_list(holder)
    return holder[0]


def on_primary[T](action: Callable[[], T]) -> T:
    """Runs `action` on the primary while the others wait, and gives all of them its result."""
    result: Any = action() if is_primary() else None
    return broadcast(result)
