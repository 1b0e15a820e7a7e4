"""The `ddp_accelerator` key, whose work the trainer's engine does."""

from typing import Any

from allentrain.common import Registrable


class DdpAccelerator(Registrable):
    """Changes nothing. The `ddp` engine always allows unused parameters, and the launcher places the processes.

    Args:
        find_unused_parameters: Does nothing. It is accepted so that AllenNLP's configs load.
        local_rank: Does nothing. It is accepted so that AllenNLP's configs load.
        world_size: Does nothing. It is accepted so that AllenNLP's configs load.
        cuda_device: Does nothing. It is accepted so that AllenNLP's configs load.
    """

    default_implementation = "torch"

    def __init__(
        self,
        find_unused_parameters: bool = False,
        local_rank: int | None = None,
        world_size: int | None = None,
        cuda_device: int = -1,
    ) -> None:
        pass

    def wrap_module(self, module: Any) -> Any:
        return module


DdpAccelerator.register("torch")(DdpAccelerator)
