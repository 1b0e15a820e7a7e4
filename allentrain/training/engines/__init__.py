"""Where and how the model runs: device, precision, and the sharing of work between processes."""

from allentrain.training.engines.ddp import DdpEngine
from allentrain.training.engines.deepspeed import DeepSpeedEngine
from allentrain.training.engines.engine import Engine, Need, Precision
from allentrain.training.engines.fsdp import FsdpEngine

__all__ = ["DdpEngine", "DeepSpeedEngine", "Engine", "FsdpEngine", "Need", "Precision"]
