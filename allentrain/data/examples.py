"""What a person would call an instance's input, and its gold answer."""

import unicodedata
from collections.abc import Callable
from typing import Any

from allentrain.common import JsonDict
from allentrain.data import fields
from allentrain.data.fields import (
    Field,
    TextField,
)
from allentrain.data.instance import Instance

IsGold = Callable[[str, Field[Any]], bool]


def input_of(instance: Instance, is_gold: IsGold) -> Any:
    """Its texts, with spaces between the tokens. With none, the texts in its metadata, or its other fields."""
    given = {name: field for name, field in instance.items() if not is_gold(name, field)}
    texts = {name: _readable(field) for name, field in given.items() if isinstance(field, TextField)}
    described = {key: value for key, value in metadata_of(instance).items() if isinstance(value, str)}
    return _unwrapped(texts or described or {name: _readable(field) for name, field in given.items()})


def origin_of(instance: Instance, is_gold: IsGold) -> str:
    """The same for copies of an input, whatever their case and spacing, and for all that is made from one record."""
    origin = instance.origin if instance.origin is not None else _whole_input(instance, is_gold)
    texts = origin if isinstance(origin, tuple) else (origin,)
    texts = tuple(" ".join(map(str, text)) if isinstance(text, list) else text for text in texts)
    return "\n".join("".join(unicodedata.normalize("NFKC", str(text)).casefold().split()) for text in texts)


def _whole_input(instance: Instance, is_gold: IsGold) -> tuple[Any, ...]:
    """Texts if there are any, as the other fields may well hold an id or a gold answer."""
    given = [field for name, field in instance.fields.items() if not is_gold(name, field)]
    texts = list(filter(_is_text, given))
    unlike_ids = [field for field in given if not isinstance(field, fields.MetadataField)]
    return tuple(map(_readable, texts or unlike_ids or given or instance.values()))


def _is_text(field: Field[Any]) -> bool:
    if isinstance(field, fields.ListField):
        return _is_text(field[0])
    return isinstance(field, TextField) or hasattr(field, "input_ids")


def gold_of(instance: Instance, is_gold: IsGold) -> Any:
    return _unwrapped({name: _readable(field) for name, field in instance.items() if is_gold(name, field)})


def metadata_of(instance: Instance) -> JsonDict:
    field = instance.fields.get("metadata")
    return field.metadata if isinstance(field, fields.MetadataField) and isinstance(field.metadata, dict) else {}


def _readable(field: Field[Any]) -> Any:
    if isinstance(field, TextField):
        untokenized = getattr(field._tokens, "text", None)
        return " ".join(field.human_readable_repr()) if untokenized is None else untokenized
    try:
        return field.human_readable_repr()
    except NotImplementedError:
        return repr(field)


def _unwrapped(values: JsonDict) -> Any:
    return next(iter(values.values())) if len(values) == 1 else values or None
