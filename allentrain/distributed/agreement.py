"""Makes sure that the processes which a launcher has put together were given one and the same task."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from allentrain.common.checks import ConfigurationError
from allentrain.distributed.collectives import all_gather

_MOST_NAMED = 5


def fingerprint(task: Mapping[str, Any]) -> dict[str, str]:
    """Each setting as text, under its dotted key."""
    return {key: text for name, value in task.items() for key, text in _settings(value, name)}


def _settings(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping | list | tuple) and value:
        children = value.items() if isinstance(value, Mapping) else enumerate(value)
        for name, child in children:
            yield from _settings(child, f"{key}.{name}")
        return
    if isinstance(value, str | os.PathLike):
        # From two working directories, one name is two files.
        value = os.path.abspath(value) if os.path.exists(value) else os.fspath(value)
    yield key, json.dumps(value, default=lambda made_in_python: type(made_in_python).__name__)


def check_all_agree(own: dict[str, str]) -> None:
    """Every rank fails alike. The values are not shown, as one may be a credential."""
    first, *others = all_gather(own)
    for rank, other in enumerate(others, 1):
        keys = [key for key in first | other if first.get(key) != other.get(key)]
        if keys:
            named = ["command"] if "command" in keys else keys[:_MOST_NAMED]
            raise ConfigurationError(
                f"Ranks 0 and {rank} were started as one job, but they differ in: {', '.join(named)}.\n"
                "The processes of a job share one task, so give them all the same command, config and folder.\n"
                "For independent tasks, start each by itself: with its own `srun --ntasks=1`, or in a job array."
            )
