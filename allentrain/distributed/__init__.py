"""Ranks, collectives and launching. With one process, the collectives do nothing and cost nothing."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.distributed.accelerator import DdpAccelerator
    from allentrain.distributed.collectives import (
        all_gather,
        all_sum,
        broadcast,
        gather,
        is_distributed,
        is_primary,
        keep_to_own_cores,
        on_primary,
        rank,
        world_size,
    )
    from allentrain.distributed.group import DistributedError, own_device
    from allentrain.distributed.launch import run_as_job, run_on_processes
    from allentrain.distributed.processes import Processes
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "DdpAccelerator",
    "DistributedError",
    "Processes",
    "all_gather",
    "all_sum",
    "broadcast",
    "gather",
    "is_distributed",
    "is_primary",
    "keep_to_own_cores",
    "on_primary",
    "own_device",
    "rank",
    "run_as_job",
    "run_on_processes",
    "world_size",
]
