"""What a config can hold, read from the registered components' constructors."""

from allentrain.experiments.catalogue.description import describe, reference
from allentrain.experiments.catalogue.schema import config_schema

__all__ = ["config_schema", "describe", "reference"]
