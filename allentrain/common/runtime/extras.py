"""Libraries that only some users install."""

import importlib
from typing import Any

from allentrain.common.checks import ConfigurationError


def import_extra(module: str, extra: str) -> Any:
    """Imports the module, or says which of the package's extras has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ConfigurationError(
            f'This needs {error.name}. Install it with: pip install "allentrain[{extra}]"'
        ) from None
