"""Where and how the model runs: device, precision, and the sharing of work between processes."""

from allentrain.training.engines.ddp import DdpEngine
from allentrain.training.engines.engine import Engine, Need, Precision

__all__ = ["DdpEngine", "Engine", "Need", "Precision"]
