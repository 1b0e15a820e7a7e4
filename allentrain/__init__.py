"""Train, evaluate and run NLP models from a config."""

from allentrain.common.exports import imported_on_demand

__version__ = "0.1.0"
__getattr__ = imported_on_demand(__name__)
