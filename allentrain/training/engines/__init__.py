"""Where and how the model runs: device, precision, and how processes divide the work."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.training.engines.ddp import DdpEngine
    from allentrain.training.engines.deepspeed import DeepSpeedEngine
    from allentrain.training.engines.engine import Engine, Need, Precision
    from allentrain.training.engines.fsdp import FsdpEngine
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = ["DdpEngine", "DeepSpeedEngine", "Engine", "FsdpEngine", "Need", "Precision"]
