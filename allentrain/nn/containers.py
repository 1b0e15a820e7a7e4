"""Opens and rebuilds whatever a batch is made of: mappings, lists, tuples and dataclasses, of any class."""

import dataclasses
from collections import UserDict
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from torch import Tensor
from torch.nn.utils.rnn import PackedSequence


def members_of(container: Any) -> Mapping[Any, Any]:
    """By key, position or field name. Anything else has none."""
    if isinstance(container, Mapping):
        return container
    if isinstance(container, list | tuple):
        return dict(enumerate(container))
    if dataclasses.is_dataclass(container) and not isinstance(container, type):
        return {field.name: getattr(container, field.name, None) for field in dataclasses.fields(container)}
    return {}


def with_members(container: Any, members: dict[Any, Any]) -> Any:
    """A copy with other members. It keeps its class, unless that is a mapping which cannot be made from a dict."""
    if isinstance(container, dict | UserDict):
        changed = copy(container)  # With its attributes, such as a default factory.
        for key, member in members.items():
            changed[key] = member
        return changed
    if isinstance(container, Mapping):
        kind: Any = type(container)
        try:
            return kind(members)
        except TypeError:
            return members
    if isinstance(container, list | tuple):
        build = getattr(container, "_make", type(container))  # A named tuple takes a list only through `_make`.
        return build(list(members.values()))
    changed = copy(container)
    for name, member in members.items():
        object.__setattr__(changed, name, member)  # It may be frozen.
    return changed


def tensors_in(nested: Any) -> list[Tensor]:
    """Those inside mappings, lists and tuples, in order."""
    if isinstance(nested, Tensor):
        return [nested]
    if isinstance(nested, Mapping):
        nested = list(nested.values())
    if not isinstance(nested, list | tuple):
        return []
    return [tensor for member in nested for tensor in tensors_in(member)]


def map_tensors[T](batch: T, function: Callable[[Any], Any]) -> T:
    """Only the containers in which something changes are copied, so metadata stays the very objects that it was."""
    being_walked: set[int] = set()  # Metadata may have cycles, as a tree with parents does.

    def walk(item: Any) -> Any:
        if isinstance(item, Tensor | PackedSequence):  # The latter's own `to` keeps its sizes on the CPU.
            return function(item)
        if type(item) in (str, int, float) or item is None or id(item) in being_walked:
            return item
        members = dict(members_of(item).items())
        being_walked.add(id(item))
        changed = {key: walk(member) for key, member in members.items()}
        being_walked.remove(id(item))
        is_same = all(changed[key] is member for key, member in members.items())
        return item if is_same else with_members(item, changed)

    return walk(batch)
