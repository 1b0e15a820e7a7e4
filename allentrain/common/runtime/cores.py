"""How many cores this process has been given, which on a cluster or in a container is fewer than the machine has."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cores(environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> int:
    """The least of what the affinity mask, the control groups and SLURM allow."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(affinity or 1, _slurm_cores(environ), *_quotas(root))))


def _slurm_cores(environ: Mapping[str, str]) -> float:
    """A task of `srun` has its own share. A batch script has all that its job has on this node."""
    names = ["SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK"]
    if "SLURM_STEP_NUM_TASKS" in environ:
        names.reverse()
    return next((int(environ[name]) for name in names if environ.get(name, "").isdecimal()), math.inf)


def _quotas(root: Path) -> Iterator[float]:
    """In cores, for this process's control group and each one above it."""
    memberships: list[str] = []
    with suppress(OSError):
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    for membership in memberships:
        _, controllers, name = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            yield _quota(root / "sys/fs/cgroup" / controllers / level)


def _quota(folder: Path) -> float:
    """Version 2 of control groups has one file, and says `max` for no limit. Version 1 has two, and says -1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(field) for name in names for field in (folder / name).read_bytes().split())
            if quota > 0:
                return quota / period
    return math.inf
