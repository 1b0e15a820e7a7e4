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

__all__ = ["all_gather", "all_sum", "broadcast", "is_distributed", "is_primary", "on_primary", "rank", "world_size"]
