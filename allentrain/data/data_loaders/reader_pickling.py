"""Pickles instances without the tokenizers and indexers that their reader holds, and that the other side has too."""

import io
import pickle
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Tokenizer

_STATE_OF_READING = ("_labels", "_labels_by_meaning", "_spellings", "_mends", "_seen")


def parts_of(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The value and all that it holds, in an order that is the same in every process.

    Only components are opened, and not the objects of other libraries.
    """
    seen = set() if seen is None else seen
    yield value
    for member in _members(value, seen):
        yield from parts_of(member, seen)


def _members(value: Any, seen: set[int]) -> Iterable[Any]:
    """What it holds directly, keys and attribute names too. A component is opened only the first time."""
    if isinstance(value, Mapping):
        return chain.from_iterable(value.items())
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if not is_opened(value) or id(value) in seen:
        return ()
    seen.add(id(value))
    settings = {name: held for name, held in vars(value).items() if name not in _STATE_OF_READING}
    return chain.from_iterable(settings.items())


def is_opened(value: Any) -> bool:
    """Whether it is a component, whose attributes are looked into."""
    is_ours = any(base.__module__.startswith("allentrain.") for base in type(value).__mro__)
    return is_ours and hasattr(value, "__dict__")


class SharedParts:
    """Pickles a reader's tokenizers and indexers as their numbers, and puts its own in their place when it loads."""

    def __init__(self, reader: Any) -> None:
        self._parts = [part for part in parts_of(reader) if isinstance(part, Tokenizer | TokenIndexer)]
        self._numbers = {id(part): number for number, part in enumerate(self._parts)}

    def dumps(self, value: Any, **options: Any) -> bytes:
        numbers = self._numbers

        class Pickler(pickle.Pickler):
            def persistent_id(self, obj: Any) -> int | None:
                return numbers.get(id(obj))

        file = io.BytesIO()
        Pickler(file, protocol=5, **options).dump(value)
        return file.getvalue()

    def loads(self, data: bytes, **options: Any) -> Any:
        parts = self._parts

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: Any) -> Any:
                return parts[pid]

        return Unpickler(io.BytesIO(data), **options).load()
