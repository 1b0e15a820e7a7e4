"""Opens a config, with no need of torch."""

from collections.abc import Iterator
from contextlib import contextmanager

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.params import Overrides
from allentrain.common.file_utils import PathOrUrl


@contextmanager
def opened_config(file: PathOrUrl, overrides: Overrides) -> Iterator[Params]:
    """Inside this, any error about one of the config's keys starts with the file's name."""
    try:
        yield Params.from_file(file, overrides)
    except ConfigurationError as error:
        if error.path is not None:
            error.args = (f"{file}: {error}",)
        raise
