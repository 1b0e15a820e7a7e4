"""The `distributed` block of a config."""

from dataclasses import dataclass

from allentrain.common import FromParams
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.distributed.accelerator import DdpAccelerator
from allentrain.distributed.placement import DEFAULT_PORT, LOOPBACK


@dataclass(frozen=True)
class Processes(FromParams):
    """The processes and machines that share a run.

    Args:
        cuda_devices: Each machine runs one process for each of these GPU numbers. -1 is a process on the CPU.
        num_nodes: How many machines take part. Start the command on each, with its own `--node-rank`.
        primary_address: The address of the first machine, where several machines meet.
        primary_port: The port at which the first machine waits for the others.
        timeout_seconds: How long a process waits for the others before the run ends with an error.
        ddp_accelerator: Does nothing. It is accepted so that AllenNLP's configs load; see `trainer.engine`.
    """

    cuda_devices: list[int] | None = None
    num_nodes: int = 1
    primary_address: str = LOOPBACK
    primary_port: int = DEFAULT_PORT
    timeout_seconds: float = 1800
    ddp_accelerator: DdpAccelerator | None = None

    def __post_init__(self) -> None:
        check_positive(num_nodes=self.num_nodes, timeout_seconds=self.timeout_seconds)
        gpus = [device for device in self.cuda_devices or () if device >= 0]
        if self.cuda_devices == [] or (gpus and len(set(gpus)) != len(self.cuda_devices or ())):
            raise ConfigurationError("cuda_devices must list different GPUs, or else -1 for each process on the CPU.")

    def on_each_node(self, nproc: int | None) -> int:
        """`nproc` may take only the first few of the devices."""
        check_positive(nproc=nproc)
        return nproc or len(self.cuda_devices or ()) or 1
