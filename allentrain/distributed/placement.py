"""Where a process stands in its job, as an outside launcher tells it."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from allentrain.common.checks import ConfigurationError

DEFAULT_PORT = 29500
LOOPBACK = "127.0.0.1"
# The variables of Open MPI and of MPICH for the rank, the world size, and the same two on this machine.
_MPI_VARIABLES = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
]


@dataclass(frozen=True)
class Placement:
    """`meeting_point` is where the ranks find each other: `tcp://HOST:PORT`, `file://PATH` or torchrun's `env://`."""

    rank: int
    world_size: int
    local_rank: int
    local_size: int
    meeting_point: str

    @property
    def is_on_one_machine(self) -> bool:
        return self.local_size == self.world_size


def from_launcher(environ: Mapping[str, str] = os.environ) -> Placement | None:
    """`None` unless a launcher has started several processes. torchrun and mpirun may themselves run under SLURM."""
    placement = _from_torchrun(environ) or _from_mpirun(environ) or _from_srun(environ)
    return placement if placement and placement.world_size > 1 else None


def without_launcher(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The environment for a child that is a job of its own, and must not take this process's rank."""
    ranks = {"RANK", "SLURM_STEP_NUM_TASKS", *(names[0] for names in _MPI_VARIABLES)}
    return {name: value for name, value in environ.items() if name not in ranks}


def restart_count(environ: Mapping[str, str] = os.environ) -> int:
    """How often torchrun or SLURM has started this same job before."""
    return sum(int(environ.get(name, 0)) for name in ("TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"))


def _from_torchrun(environ: Mapping[str, str]) -> Placement | None:
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= environ.keys():
        return None
    return Placement(
        rank=int(environ["RANK"]),
        world_size=int(environ["WORLD_SIZE"]),
        local_rank=int(environ.get("LOCAL_RANK", 0)),
        local_size=int(environ.get("LOCAL_WORLD_SIZE", 1)),
        meeting_point="env://",
    )


def _from_mpirun(environ: Mapping[str, str]) -> Placement | None:
    names = next((names for names in _MPI_VARIABLES if set(names) <= environ.keys()), None)
    if names is None:
        return None
    rank, size, local_rank, local_size = (int(environ[name]) for name in names)
    if "MASTER_ADDR" in environ:
        point = _address(environ, environ["MASTER_ADDR"], DEFAULT_PORT)
    elif local_size < size:
        raise ConfigurationError("mpirun does not say where rank 0 runs. Add -x MASTER_ADDR=HOST, with the first host.")
    elif "PMIX_SERVER_TMPDIR" in environ:  # A private folder, which Open MPI removes with the job.
        point = f"file://{environ['PMIX_SERVER_TMPDIR']}/allentrain-{environ.get('PMIX_NAMESPACE', '')}"
    else:
        point = _address(environ, LOOPBACK, DEFAULT_PORT)
    return Placement(rank, size, local_rank, local_size, point)


def _from_srun(environ: Mapping[str, str]) -> Placement | None:
    # A batch script itself has a SLURM_PROCID but is no step, and the other tasks of `srun --pty` have no shell.
    if "SLURM_STEP_NUM_TASKS" not in environ or "SLURM_PTY_PORT" in environ:
        return None
    size = int(environ["SLURM_STEP_NUM_TASKS"])
    nodes = int(environ["SLURM_STEP_NUM_NODES"])
    host = LOOPBACK if nodes == 1 else _first_host(environ["SLURM_STEP_NODELIST"])
    point = _address(environ, environ.get("MASTER_ADDR", host), port_of_step(environ))
    return Placement(int(environ["SLURM_PROCID"]), size, int(environ["SLURM_LOCALID"]), math.ceil(size / nodes), point)


def _first_host(node_list: str) -> str:
    """`gpu01` for `gpu[01-04,07],cpu2`."""
    return re.sub(r"\[(\d+)[^]]*]", r"\1", node_list).split(",")[0]


def port_of_step(environ: Mapping[str, str]) -> int:
    """The same on every node, unlike that of other recent jobs, and below the ports that Linux hands out itself."""
    return 20_000 + (int(environ["SLURM_JOB_ID"]) * 16 + int(environ.get("SLURM_STEP_ID", 0))) % 12_000


def _address(environ: Mapping[str, str], host: str, port: int) -> str:
    return tcp_address(host, int(environ.get("MASTER_PORT", port)))


def tcp_address(host: str, port: int) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
