"""Ranks and collectives. With one process, each of these does nothing and costs nothing."""

from allentrain.distributed.collectives import (
    all_gather,
    all_sum,
    broadcast,
    is_distributed,
    is_primary,
    on_primary,
    rank,
    world_size,
)
from allentrain.distributed.launch import run_on_processes

__all__ = [
    "all_gather",
    "all_sum",
    "broadcast",
    "is_distributed",
    "is_primary",
    "on_primary",
    "rank",
    "run_on_processes",
    "world_size",
]
