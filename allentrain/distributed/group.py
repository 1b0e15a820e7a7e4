"""Joins this process to the others of its job, and words what goes wrong between them."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import torch
import torch.distributed as dist

from allentrain.common.checks import AllentrainError, ConfigurationError
from allentrain.distributed.placement import LOOPBACK, Placement, restart_count

if TYPE_CHECKING:
    from allentrain.distributed.processes import Processes

_TIMED_OUT = re.compile(r"timed out|timeout", re.IGNORECASE)
_DISCONNECTED = re.compile(r"connection (closed|reset|refused)|broken pipe|read error|failed to recv", re.IGNORECASE)
_device: int | None = None
"""This process's, while it is joined to others."""


class DistributedError(AllentrainError):
    """Another process has stalled or is gone."""


def own_device() -> int:
    """The number of this process's GPU, or -1 for the CPU."""
    if _device is not None:
        return _device
    return torch.cuda.current_device() if torch.cuda.is_available() else -1


@contextmanager
def joined(placement: Placement, processes: "Processes") -> Iterator[None]:
    """Inside this, the collectives reach the other ranks, and only the primary logs anything short of an error."""
    global _device
    device = _choose_device(placement, processes)
    if device >= 0:
        torch.cuda.set_device(device)
    if placement.is_on_one_machine:
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(name, socket.if_indextoname(1))  # Loopback is the first interface.
    _device = device
    timeout = timedelta(seconds=processes.timeout_seconds)
    logger = logging.getLogger("allentrain")
    level = logger.level
    logger.setLevel(logging.ERROR if placement.rank else level)
    try:
        # torchrun keeps its store over a restart, with the addresses of the processes that are gone.
        store = dist.PrefixStore(f"attempt_{restart_count()}", _open_store(placement, timeout))
        backend = "gloo" if device < 0 else "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, None, timeout, placement.world_size, placement.rank, store)
        yield
        dist.all_reduce(torch.zeros(1))  # None leaves while another still needs it.
        dist.destroy_process_group()
    except RuntimeError as error:
        if complaint := _complaint(error, processes):
            raise DistributedError(f"Rank {placement.rank} {complaint}") from error
        raise
    finally:
        logger.setLevel(level)
        _device = None


def _choose_device(placement: Placement, processes: "Processes") -> int:
    count = torch.cuda.device_count()
    devices = processes.cuda_devices
    if devices is None and count == 0:
        return -1
    if devices is None:
        sees_only_its_own = count == 1 and "SLURM_LOCALID" in os.environ
        device = 0 if sees_only_its_own else placement.local_rank
    elif placement.local_rank < len(devices):
        device = devices[placement.local_rank]
    else:
        raise ConfigurationError(f"This machine has more processes than the {len(devices)} distributed.cuda_devices.")
    if device >= count:
        raise ConfigurationError(
            f"Rank {placement.rank} would use GPU {device}, but torch sees {count}. "
            "Start fewer processes, or put them on the CPU with -1 in distributed.cuda_devices."
        )
    return device


def _open_store(placement: Placement, timeout: timedelta) -> dist.Store:
    url = urlsplit(placement.meeting_point)
    rank, size = placement.rank, placement.world_size
    if url.hostname == LOOPBACK and rank == 0 and placement.is_on_one_machine:
        # Left to itself, torch's store listens on every interface, whatever its address.
        listener = socket.create_server((LOOPBACK, url.port))
        return dist.TCPStore(LOOPBACK, url.port or 0, size, True, timeout, master_listen_fd=listener.detach())
    return next(dist.rendezvous(placement.meeting_point, rank, size, timeout=timeout))[0]


def _complaint(error: RuntimeError, processes: "Processes") -> str | None:
    if not isinstance(error, dist.DistError) and "gloo" not in str(error):
        return None
    if _TIMED_OUT.search(str(error)):
        return (
            f"waited {processes.timeout_seconds:g} seconds for the other processes, and gave up.\n"
            "One has stalled, has not started, or has left out a collective that the others made. "
            "If it is only slow, raise distributed.timeout_seconds."
        )
    if _DISCONNECTED.search(str(error)):
        return "lost contact with another process, whose own error says why."
    return None
