"""Every base class that a config can build, with its implementations and their keys."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from allentrain.common import Lazy, Supplies
from allentrain.common.config.registrable import bases_with_components
from allentrain.common.config.signatures import Key, constructor_keys
from allentrain.experiments.catalogue.docstrings import description_of, meaning_of
from allentrain.experiments.experiment import Experiment

_ALWAYS_SUPPLIED = {"vocab", "serialization_dir", "dataset_reader", "model"}
_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}


class Shape(NamedTuple):
    """What a config may give for an annotation. `kind` is one of JSON Schema's types, or as below."""

    kind: str
    parts: tuple[Any, ...] = ()
    """Of `array` and `object`, the items' shape; of `tuple` and `union`, each one's; of `choice`, the values; of
    `component`, the class."""


class Setting(NamedTuple):
    shape: Shape
    default: Any
    is_required: bool
    may_be_supplied: bool
    meaning: str


class Entry(NamedTuple):
    """`name` is `None` for a class that is not chosen by a `type`."""

    name: str | None
    doc: str
    settings: dict[str, Setting]


def _alternatives(shape: Shape) -> tuple[Shape, ...]:
    return shape.parts if shape.kind == "union" else (shape,)


def _components_in(shapes: Iterable[Shape]) -> Iterator[type]:
    for shape in shapes:
        if shape.kind == "component":
            yield shape.parts[0]
        elif shape.kind != "choice":
            yield from _components_in(shape.parts)


def base_name(cls: type) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
    return "config" if cls is Experiment else words.replace("multi_task", "multitask")


class Catalogue:
    """`bases` has each class that the top level leads to, and each other that has registered names."""

    def __init__(self) -> None:
        # For each class, what each of its owners supplies.
        self._supplied: dict[type, set[frozenset[str]]] = {
            base: set() for base in (Experiment, *bases_with_components())
        }
        known = 0
        while known < len(self._supplied):  # Reading one class's keys finds others, and what they are supplied with.
            known = len(self._supplied)
            for base in list(self._supplied):
                list(self._entries(base))
        self.bases = {base: list(self._entries(base)) for base in sorted(self._within_reach(), key=base_name)}

    def _within_reach(self) -> list[type]:
        """Without the classes of arguments that an owner always supplies."""
        bases = list(dict.fromkeys([Experiment, *bases_with_components()]))
        for base in bases:
            shapes = [setting.shape for entry in self._entries(base) for setting in entry.settings.values()]
            bases += [cls for cls in dict.fromkeys(_components_in(shapes)) if cls not in bases]
        return bases

    def _entries(self, base: Any) -> Iterator[Entry]:
        names = base.list_available() if hasattr(base, "list_available") else []
        if not names:
            yield self._entry(base, None, base, None)
        for name in names:
            yield self._entry(base, name, *base.resolve_class_name(name))

    def _entry(self, base: type, name: str | None, cls: type, constructor: str | None) -> Entry:
        always = {"serialization_dir"} if base is Experiment else _ALWAYS_SUPPLIED
        supplied_by_owner = [always | supplied for supplied in self._supplied[base] or [frozenset()]]
        settings = {}
        for key_name, key in constructor_keys(cls, constructor or "__init__").items():
            shape = self._shape_of_key(key)
            if shape is None or key_name in getattr(cls, "refused_keys", ()):
                continue
            is_supplied = [key_name in supplied for supplied in supplied_by_owner]
            # A size or a length that is supplied may still be stated.
            if all(is_supplied) and Shape("integer") not in (shape, *shape.parts):
                continue
            settings[key_name] = Setting(
                shape,
                default=key.parameter.default,
                is_required=key.required and not all(is_supplied),
                may_be_supplied=any(is_supplied),
                meaning=meaning_of(key, cls),
            )
        return Entry(name, description_of(cls, constructor), settings)

    def _shape_of_key(self, key: Key) -> Shape | None:
        try:
            shape = self._shape(key.annotation)
        except NameError:
            return None
        if shape == Shape("null"):
            return None
        if shape and key.parameter.default is None and Shape("null") not in shape.parts and shape.kind != "any":
            return Shape("union", (*_alternatives(shape), Shape("null")))
        return shape

    def _shape(self, annotation: Any) -> Shape | None:
        """`None` if only Python can make such a value."""
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin in (Annotated, Lazy):
            shape = self._shape(arguments[0])
            for note in arguments[1:]:
                if isinstance(note, Supplies) and shape and shape.kind == "component":
                    self._supplied[shape.parts[0]].add(note.names)
            return shape
        if origin in (Union, UnionType):
            members = filter(None, map(self._shape, arguments))
            parts = tuple(dict.fromkeys(part for member in members for part in _alternatives(member)))
            return Shape("union", parts) if len(parts) > 1 else next(iter(parts), None)
        if origin is Literal:
            return Shape("choice", arguments)
        if origin is Any or not isinstance(origin, type):
            return Shape("any")
        return self._shape_of_class(origin, arguments)

    def _shape_of_class(self, cls: type, arguments: tuple[Any, ...]) -> Shape | None:
        if cls in _SCALARS or issubclass(cls, os.PathLike):
            return Shape(_SCALARS.get(cls, "string"))
        if hasattr(cls, "from_params") or dataclasses.is_dataclass(cls):
            self._supplied.setdefault(cls, set())
            return Shape("component", (cls,))
        if issubclass(cls, Enum):
            return Shape("choice", tuple(member.value for member in cls))
        if cls is tuple and arguments and arguments[-1] is not Ellipsis:
            parts = tuple(map(self._shape, arguments))
            return Shape("tuple", parts) if all(parts) else None
        is_list = issubclass(cls, Sequence | set | frozenset) or cls in (Collection, Iterable)
        if not (is_list or issubclass(cls, Mapping)):
            return None
        item = self._shape(arguments[-1] if arguments and not is_list else next(iter(arguments), Any))
        return item and Shape("array" if is_list else "object", (item,))
