"""Ranks, collectives and launching. With one process, the collectives do nothing and cost nothing."""

from allentrain.distributed.accelerator import DdpAccelerator
from allentrain.distributed.collectives import (
    all_gather,
    all_sum,
    broadcast,
    gather,
    is_distributed,
    is_primary,
    on_primary,
    rank,
    world_size,
)
from allentrain.distributed.group import DistributedError, own_device
from allentrain.distributed.launch import run_as_job, run_on_processes
from allentrain.distributed.processes import Processes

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
    "on_primary",
    "own_device",
    "rank",
    "run_as_job",
    "run_on_processes",
    "world_size",
]
