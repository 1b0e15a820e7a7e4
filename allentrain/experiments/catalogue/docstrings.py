"""Reads what a component's docstrings say of it, and of each key under `Args:`."""

import inspect
import re
from functools import cache

from docstring_parser import ParseError, google

from allentrain.common.config.signatures import Key


def description_of(cls: type, constructor: str | None) -> str:
    if _is_torchs(cls):
        return f"torch's `{cls.__name__}`."
    own = getattr(cls, constructor).__doc__ if constructor else None
    return re.split(r"^Args:$", inspect.cleandoc(own or cls.__doc__ or ""), flags=re.MULTILINE)[0].strip()


def meaning_of(key: Key, cls: type) -> str:
    """From where the key is declared or, if it is declared again there with no new meaning, from a base class."""
    if _is_torchs(key.owner):
        return f"As in torch's `{key.owner.__name__}`."
    classes = [*cls.__mro__, *key.owner.__mro__]
    constructors = (vars(owner).get("__init__") for owner in classes)
    for holder in (key.function, *classes, *constructors):
        meanings = _arguments_in(holder.__doc__ or "")
        if key.parameter.name in meanings and not _is_torchs(holder):
            return meanings[key.parameter.name]
    return ""


@cache
def _arguments_in(docstring: str) -> dict[str, str]:
    try:
        parameters = google.parse(docstring).params
    except ParseError:  # A plugin's docstrings may be in any form.
        return {}
    return {parameter.arg_name: " ".join((parameter.description or "").split()) for parameter in parameters}


def _is_torchs(holder: object) -> bool:
    return (getattr(holder, "__module__", None) or "").startswith("torch.")
