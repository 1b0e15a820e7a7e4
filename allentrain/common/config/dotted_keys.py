"""Applies `-o` overrides to an evaluated config."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from allentrain.common.checks import ConfigurationError
from allentrain.common.util import JsonDict


def flatten(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of nested objects under its dotted key."""
    if isinstance(value, dict) and (value or not path):
        for key, child in value.items():
            yield from flatten(child, f"{path}.{key}" if path else key)
    else:
        yield path, value


def apply_overrides(config: JsonDict, overrides: JsonDict) -> list[str]:
    """Sets each dotted key in `config`. Returns the keys that were dropped because an object was replaced."""
    dropped: list[str] = []
    # Sorted, so that "trainer.patience" adds to a new "trainer" and is not lost under it.
    for dotted_key, value in sorted(overrides.items()):
        parent, slot = _find_slot(config, dotted_key)
        old = parent[slot] if isinstance(parent, list) else parent.get(slot)
        if isinstance(old, dict) and isinstance(value, dict):
            kept = dict(flatten(value, dotted_key))
            dropped += [key for key, _ in flatten(old, dotted_key) if key not in kept and key != dotted_key]
        parent[slot] = deepcopy(value)
    return [key for key in dropped if key not in overrides]


def _find_slot(config: JsonDict, dotted_key: str) -> tuple[Any, Any]:
    *parents, last = dotted_key.split(".")
    node: Any = config
    for segment in parents:
        slot = _slot(node, segment, dotted_key)
        child = node[slot] if isinstance(node, list) else node.get(slot)
        if child is None:
            node[slot] = {}
        elif isinstance(child, str):  # "adam" is short for {"type": "adam"}.
            node[slot] = {"type": child}
        elif not isinstance(child, dict | list):
            raise ConfigurationError(f"The override {dotted_key} goes inside {segment}, which is the value {child!r}.")
        node = node[slot]
    return node, _slot(node, last, dotted_key)


def _slot(node: Any, segment: str, dotted_key: str) -> Any:
    if not isinstance(node, list):
        return segment
    if not segment.isdecimal() or int(segment) >= len(node):
        raise ConfigurationError(
            f"The override {dotted_key} names item {segment} of a list of {len(node)}. Items count from 0."
        )
    return int(segment)
