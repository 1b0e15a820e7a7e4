"""Reads a constructor's signature as a config schema."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, get_type_hints

if sys.version_info >= (3, 14):  # GPU images, on which the benchmark runs from a checkout, can be older.
    from annotationlib import Format

    _UNRESOLVED: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _UNRESOLVED = {}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """As `inspect.signature`, which fails if an annotation has a name that is imported under TYPE_CHECKING."""
    return inspect.signature(function, **_UNRESOLVED)


@dataclass
class Key:
    """One argument of a constructor."""

    parameter: inspect.Parameter
    function: Callable[..., Any]
    owner: type

    @property
    def required(self) -> bool:
        return self.parameter.default is inspect.Parameter.empty

    @cached_property
    def annotation(self) -> Any:
        # Resolved one by one and only when used, so a name imported under TYPE_CHECKING harms no other key.
        if self.parameter.annotation is inspect.Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"key": self.parameter.annotation})
        namespace = getattr(inspect.unwrap(self.function), "__globals__", {})
        return get_type_hints(holder, namespace, include_extras=True)["key"]


@cache
def constructor_keys(cls: type, constructor: str = "__init__") -> dict[str, Key]:
    """The arguments of a constructor, and of each one that it reaches through `**kwargs`.

    Those are its base classes', and that of the class in its attribute `forwards_keys_to`, if it wraps one.
    """
    keys: dict[str, Key] = {}
    is_wrapper = False
    for owner, function in _definitions(cls, constructor):
        parameters = signature_of(function).parameters.values()
        for parameter in parameters:
            is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if is_named and not (is_wrapper and parameter.default is parameter.empty):
                keys.setdefault(parameter.name, Key(parameter, function, owner))
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
        if inner := vars(owner).get("forwards_keys_to"):
            is_wrapper = True  # It gives that class, and its own bases, what they require.
            keys = {name: key for name, key in constructor_keys(inner).items() if not key.required} | keys
    return keys


def _definitions(cls: type, constructor: str) -> Iterator[tuple[type, Callable[..., Any]]]:
    """Each definition of the constructor up the class hierarchy, then of `__init__`; all bound, to hide `self`."""
    for name in dict.fromkeys([constructor, "__init__"]):
        for owner in cls.__mro__[:-1]:
            if name in vars(owner):
                yield owner, vars(owner)[name].__get__(cls, cls)
