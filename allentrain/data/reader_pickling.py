"""Pickles instances without the tokenizers and indexers that their reader holds, and that the other side has too."""

import io
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Tokenizer

_STATE_OF_READING = ("_labels", "_spellings")


def parts_of(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The value and all that it holds, in an order that is the same in every process.

    Only components are opened, and not the objects of other libraries.
    """
    seen = set() if seen is None else seen
    yield value
    if isinstance(value, Mapping):
        inner: Any = [each for item in value.items() for each in item]
    elif isinstance(value, list | tuple | set | frozenset):
        inner = value if isinstance(value, list | tuple) else sorted(value, key=repr)
    elif is_opened(value) and id(value) not in seen:
        seen.add(id(value))
        inner = [each for item in vars(value).items() if item[0] not in _STATE_OF_READING for each in item]
    else:
        inner = ()
    for each in inner:
        yield from parts_of(each, seen)


def is_opened(value: Any) -> bool:
    is_ours = any(each.__module__.startswith("allentrain.") for each in type(value).__mro__)
    return is_ours and hasattr(value, "__dict__")


class SharedParts:
    def __init__(self, reader: Any) -> None:
        self._parts = [each for each in parts_of(reader) if isinstance(each, Tokenizer | TokenIndexer)]
        self._numbers = {id(each): number for number, each in enumerate(self._parts)}

    def dumps(self, value: Any, **options: Any) -> bytes:
        numbers = self._numbers

        class Pickler(pickle.Pickler):
            def persistent_id(self, obj: Any) -> int | None:
                return numbers.get(id(obj))

        Pickler(file := io.BytesIO(), protocol=5, **options).dump(value)
        return file.getvalue()

    def loads(self, data: bytes, **options: Any) -> Any:
        parts = self._parts

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: Any) -> Any:
                return parts[pid]

        return Unpickler(io.BytesIO(data), **options).load()
