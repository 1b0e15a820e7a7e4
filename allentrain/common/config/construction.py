"""Checks a config against annotations, and returns the function that builds it.

Checking and building are one walk, so whatever passes the check is exactly what gets built.
"""

import dataclasses
import json
import os
import types
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy, deepcopy
from enum import Enum
from itertools import cycle
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, is_typeddict

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config.credentials import redact
from allentrain.common.config.lazy import Lazy, Supplies
from allentrain.common.config.params import Params
from allentrain.common.config.signatures import Key, constructor_keys, signature_of
from allentrain.common.config.sizes import INPUT_SIZE, After, InputSize, size_key

Extras = Mapping[str, Any]
Builder = Callable[[Extras], Any]

_LIST_TYPES = {list: list, set: set, frozenset: frozenset, abc.Set: set, abc.MutableSet: set} | dict.fromkeys(
    [abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list
)
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "a string", bool: "true or false", type(None): "null"}
# Not among the extras, as a plugin's own `from_params` need not pass those on to the parts that it builds.
_parts: ContextVar[dict[str, Any] | None] = ContextVar("parts", default=None)


class Place(NamedTuple):
    """Where a value stands, and which arguments its owners will supply (`None` if they have not said)."""

    path: str
    supplied: frozenset[str] | None

    def child(self, key: object) -> "Place":
        return self._replace(path=f"{self.path}.{key}" if self.path else str(key))

    def error(self, complaint: str) -> ConfigurationError:
        return ConfigurationError(f"{self.path or 'The config'} {complaint}", path=self.path)


class WrongType(ConfigurationError):
    def __init__(self, place: Place, expected: str, value: Any) -> None:
        # Before it is cut short, after which a credential might no longer be known for one.
        shown = redact(json.dumps(value, default=repr, ensure_ascii=False))
        if len(shown) >= 60:
            shown = shown[:57] + "..."
        message = f"{place.path} must be {expected}, not {shown}."
        if isinstance(value, str) and "number" in expected:
            message += "\nDrop the quotes, or wrap std.extVar in std.parseJson."
        super().__init__(message, path=place.path)
        self.expected = expected


@contextmanager
def noting_parts() -> Iterator[dict[str, Any]]:
    """Gives each component that is built inside this, under its place in the config."""
    parts: dict[str, Any] = {}
    token = _parts.set(parts)
    try:
        yield parts
    finally:
        _parts.reset(token)


def plan(annotation: Any, value: Any, place: Place) -> Builder:
    """Checks `value` against `annotation`. The result builds it, given the arguments that are not in the config."""
    if isinstance(value, Params):
        value = value.params
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin is Annotated:
        supplies = [note.names for note in arguments[1:] if isinstance(note, Supplies)]
        if supplies and not isinstance(value, Lazy):
            return _plan_lazy(get_args(arguments[0])[0], value, place, supplies[0])
        return plan(arguments[0], value, place)
    if origin in (Union, types.UnionType):
        return _plan_union(arguments, value, place)
    if origin is Literal:
        return _plan_choice({option: option for option in arguments}, value, place)
    if origin is Any or not isinstance(origin, type):
        return lambda _: deepcopy(value) if isinstance(value, dict | list) else value
    if origin is Lazy and not isinstance(value, Lazy):
        return _plan_lazy(arguments[0], value, place, None)
    if origin is tuple:
        return _plan_tuple(arguments, value, place)
    if origin in _LIST_TYPES:
        return _plan_items(_LIST_TYPES[origin], [_item_annotation(arguments)], value, place)
    if origin in (dict, abc.Mapping, abc.MutableMapping) or is_typeddict(origin):
        return _plan_mapping(arguments or (Any, Any), value, place)
    return _plan_class(origin, value, place)


def _plan_class(cls: type, value: Any, place: Place) -> Builder:
    if isinstance(value, cls) and not (cls is int and isinstance(value, bool)):
        return lambda _: value
    if cls is Params and isinstance(value, dict):
        return lambda _: Params(deepcopy(value), place.path + ".")
    if hasattr(cls, "from_params") or dataclasses.is_dataclass(cls):
        return plan_component(cls, value, place)
    if issubclass(cls, Enum):
        return _plan_choice({member.value: member for member in cls}, value, place)
    if (cls is float and type(value) is int) or (cls is int and type(value) is float and value.is_integer()):
        return lambda _: cls(value)
    if cls is str and isinstance(value, os.PathLike):
        return lambda _: os.fspath(value)
    if cls is os.PathLike or issubclass(cls, PurePath):
        if isinstance(value, str):
            return lambda _: Path(value)
        raise WrongType(place, "a path", value)
    raise WrongType(place, _TYPE_NAMES.get(cls, f"a {cls.__name__} made in Python"), value)


def _plan_choice(options: Mapping[Any, Any], value: Any, place: Place) -> Builder:
    for option, result in options.items():
        if type(option) is type(value) and option == value:
            return lambda _: result
    if isinstance(value, str):
        raise place.error(f"cannot be {value!r}.\n{suggest(value, map(str, options))}")
    raise WrongType(place, " or ".join(json.dumps(option) for option in options), value)


def _plan_union(members: tuple[Any, ...], value: Any, place: Place) -> Builder:
    if type(value) in members and not isinstance(value, dict | list):  # An exact match is never converted.
        return lambda _: value
    errors: list[ConfigurationError] = []
    for member in members:
        try:
            return plan(member, value, place)
        except ConfigurationError as error:
            errors.append(error)
    # A member that had the right shape and failed further in is the one that the user meant.
    mismatches = [error for error in errors if isinstance(error, WrongType) and error.path == place.path]
    if deeper := [error for error in errors if error not in mismatches]:
        raise max(deeper, key=lambda error: (error.path or "").count("."))
    expected = dict.fromkeys(error.expected for error in mismatches if "made in Python" not in error.expected)
    raise WrongType(place, " or ".join(expected), value)


def _plan_lazy(annotation: Any, value: Any, place: Place, supplies: frozenset[str] | None) -> Builder:
    if isinstance(annotation, type) and isinstance(value, annotation):
        return lambda _: Lazy(lambda **_: value)
    supplied = None if supplies is None or place.supplied is None else supplies | place.supplied
    build = plan(annotation, value, Place(place.path, supplied))
    return lambda extras: Lazy(lambda **late: build({**extras, **late}))


def _plan_tuple(arguments: tuple[Any, ...], value: Any, place: Place) -> Builder:
    if not arguments or arguments[-1] is Ellipsis:
        return _plan_items(tuple, [_item_annotation(arguments)], value, place)
    if not isinstance(value, list | tuple) or len(value) != len(arguments):
        raise WrongType(place, f"a list of {len(arguments)} items", value)
    return _plan_items(tuple, list(arguments), value, place)


def _item_annotation(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if arguments else Any


def _plan_items(container: Callable[..., Any], annotations: list[Any], value: Any, place: Place) -> Builder:
    if not isinstance(value, list | tuple | set | frozenset):
        raise WrongType(place, "a list", value)
    annotated = zip(cycle(annotations), value)
    builders = [plan(annotation, item, place.child(number)) for number, (annotation, item) in enumerate(annotated)]

    def build(extras: Extras) -> Any:
        items: list[Any] = []
        for number, build_item in enumerate(builders):
            if items and INPUT_SIZE in extras:  # Each module of a list follows the one before.
                size = InputSize({place.child(number - 1).path: items[-1]}.copy)
                items.append(build_item({**extras, INPUT_SIZE: size}))
                size.check()
            else:
                items.append(build_item(extras))
        return container(items)

    return build


def _plan_mapping(annotations: tuple[Any, ...], value: Any, place: Place) -> Builder:
    if not isinstance(value, Mapping):
        raise WrongType(place, "an object", value)
    key_type, item_type = annotations
    builders = {}
    for key, item in _in_order(value):
        # JSON's keys are always strings.
        parsed = int(key) if key_type is int and str(key).removeprefix("-").isdecimal() else key
        build_item = plan(item_type, item, place.child(key))
        build_key = plan(key_type, parsed, place.child(key))
        builders[build_key({})] = build_item
    return lambda extras: {key: build(extras) for key, build in builders.items()}


def _in_order(config: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """As Jsonnet gives them. Parts draw their first weights as they are built, so the order changes the result."""
    return sorted(config.items(), key=lambda item: str(item[0]))


def plan_component(
    base: type, value: Any, place: Place, *, called_on: type | None = None, constructor: str | None = None
) -> Builder:
    """Plans a `FromParams` object. `called_on` is the class whose own `from_params`, if any, is already running."""
    registrable = hasattr(base, "choose_implementation")
    if isinstance(value, str) and registrable:
        value = {"type": value}
    if not isinstance(value, dict):
        raise WrongType(place, "an object", value)
    config = copy(value)
    cls = base
    title = base.__name__
    if hasattr(base, "choose_implementation") and not constructor and (base is called_on or not _parses_itself(base)):
        try:
            cls, constructor, title = base.choose_implementation(config.pop("type", None))
        except ConfigurationError as error:
            raise place.child("type").error(f"is wrong: {error}") from None
    if cls is not called_on and constructor is None and _parses_itself(cls):
        return lambda extras: _build_by_own_method(cls, config, place, extras)

    keys = constructor_keys(cls, constructor or "__init__")
    builders = {name: _plan_key(name, item, keys, title, place) for name, item in _in_order(config)}
    if place.supplied is not None:
        inferred = [size_key(keys)] if INPUT_SIZE in place.supplied else []
        _check_required(keys, {*builders, *place.supplied, *inferred}, title, place)

    def build(extras: Extras) -> Any:
        arguments = _Arguments(keys, builders, extras, place).build()
        _check_required(keys, arguments.keys(), title, place)
        part = _call(getattr(cls, constructor) if constructor else cls, arguments, place)
        if (parts := _parts.get()) is not None:
            parts[place.path] = part
        return part

    return build


class _Arguments:
    """Builds a constructor's arguments in order, unless one needs the size of a later one."""

    def __init__(self, keys: dict[str, Key], builders: dict[str, Builder], extras: Extras, place: Place) -> None:
        self._keys = keys
        self._waiting = dict(builders)
        self._place = place
        self._extras = {name: value for name, value in extras.items() if name != INPUT_SIZE}
        self._own_size: InputSize | None = extras.get(INPUT_SIZE)
        self._sizes: list[InputSize] = []
        self._built = {name: extras[name] for name in keys if name in extras}

    def build(self) -> dict[str, Any]:
        if self._own_size and (key := size_key(self._keys)):
            if key in self._waiting:
                self._own_size.expect(self._place.child(key).path, self._get(key))
            elif (size := self._own_size.value()) is not None:
                self._built[key] = size
        for name in list(self._waiting):
            self._get(name)
        for input_size in self._sizes:
            input_size.check()
        return self._built

    def _get(self, name: str) -> Any:
        if build := self._waiting.pop(name, None):
            after = _after(self._keys[name])
            size = self._size_after(after) if after else None
            self._built[name] = build(self._extras | ({INPUT_SIZE: size} if size else {}))
        return self._built.get(name)

    def _size_after(self, after: After) -> InputSize | None:
        if not after.names:
            return self._own_size
        self._sizes.append(InputSize(lambda: {name: self._get(name) for name in after.names}, after.combine))
        return self._sizes[-1]


def _after(key: Key) -> After | None:
    try:
        return next((note for note in getattr(key.annotation, "__metadata__", ()) if isinstance(note, After)), None)
    except NameError:
        return None


def _plan_key(name: str, value: Any, keys: dict[str, Key], title: str, owner: Place) -> Builder:
    place = owner.child(name)
    if name not in keys:
        raise place.error(f"is not a key of {title}.\n{suggest(name, keys.keys() - (place.supplied or ()), 'keys')}")
    if value is None and keys[name].parameter.default is None:  # As in `size: int = None`.
        return lambda _: None
    try:
        annotation = keys[name].annotation
    except NameError as error:
        raise place.error(f"has an annotation that cannot be resolved: {error}. Import it at run time.") from None
    if place.supplied is not None:
        place = place._replace(
            supplied=place.supplied | {INPUT_SIZE} if _after(keys[name]) else place.supplied - {INPUT_SIZE}
        )
    return plan(annotation, value, place)


def _check_required(keys: dict[str, Key], given: abc.Container[str | None], title: str, place: Place) -> None:
    for name, key in keys.items():
        if key.required and name not in given:
            raise place.child(name).error(f"is required by {title}.")


def _call(constructor: Callable[..., Any], arguments: dict[str, Any], place: Place) -> Any:
    """Calls a constructor, and adds the config path to what it says of a bad argument."""
    try:
        return constructor(**arguments)
    except (ConfigurationError, ValueError) as error:
        if getattr(error, "path", None) is not None or not place.path:
            raise
        raise ConfigurationError(f"{place.path}: {error}", path=place.path) from error


def _parses_itself(cls: type) -> bool:
    return sum("from_params" in vars(owner) for owner in cls.__mro__) > 1


def _build_by_own_method(cls: Any, config: dict[str, Any], place: Place, extras: Extras) -> Any:
    parameters = signature_of(cls.from_params).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    params = Params(deepcopy(config), place.path and place.path + ".")
    result = cls.from_params(
        params=params, **{name: extras[name] for name in extras if takes_all or name in parameters}
    )
    params.assert_empty(cls.__name__)
    return result
