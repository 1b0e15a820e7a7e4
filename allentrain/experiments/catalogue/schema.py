"""The catalogue as a JSON Schema."""

import inspect
import json
from contextlib import suppress
from typing import Any

from allentrain.common import JsonDict
from allentrain.common.config.sizes import SIZE_KEYS
from allentrain.experiments.catalogue.entries import Catalogue, Entry, Shape
from allentrain.experiments.experiment import Experiment

_CLASS_PATH = {"type": "string", "pattern": r"\."}


def config_schema() -> JsonDict:
    """For an evaluated config. A component that is named by its class path may have any keys."""
    definitions = {_name(cls): _base(cls, entries) for cls, entries in Catalogue().bases.items()}
    top = definitions[_name(Experiment)]
    return {"$schema": "http://json-schema.org/draft-07/schema#", **top, "definitions": definitions}


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _base(cls: type, entries: list[Entry]) -> JsonDict:
    if entries[0].name is None:
        return _entry(entries[0])
    default = getattr(cls, "default_implementation", None)
    names = {"anyOf": [{"enum": [entry.name for entry in entries]}, _CLASS_PATH]}
    cases = [
        {
            "if": {
                "properties": {"type": {"const": entry.name}},
                "required": [] if entry.name == default else ["type"],
            },
            "then": _entry(entry),
        }
        for entry in entries
    ]
    as_object = {
        "type": "object",
        "properties": {"type": names},
        "required": [] if default else ["type"],
        "allOf": cases,
    }
    return {"if": {"type": "string"}, "then": names, "else": as_object}


def _entry(entry: Entry) -> JsonDict:
    properties: JsonDict = {"type": {}} if entry.name else {}
    for key, setting in entry.settings.items():
        properties[key] = _shape(setting.shape)
        if setting.meaning:
            properties[key]["description"] = setting.meaning
        with suppress(TypeError, ValueError):  # Most defaults are JSON.
            if setting.default is not inspect.Parameter.empty:
                properties[key]["default"] = json.loads(json.dumps(setting.default, allow_nan=False))
    required = [
        key
        for key, setting in entry.settings.items()
        if setting.is_required and not setting.may_be_supplied and key not in SIZE_KEYS
    ]
    rules = {"properties": properties, "required": required, "additionalProperties": False}
    return {"type": "object", "description": entry.doc, **rules}


def _shape(shape: Shape) -> JsonDict:
    kind, parts = shape
    if kind == "component":
        return {"allOf": [{"$ref": f"#/definitions/{_name(parts[0])}"}]}
    if kind == "choice":
        return {"enum": list(parts)}
    inner: list[Any] = list(map(_shape, parts))
    if kind == "union":
        return {"anyOf": inner}
    if kind == "tuple":
        return {"type": "array", "items": inner, "minItems": len(inner), "maxItems": len(inner)}
    if inner:
        return {"type": kind, "items" if kind == "array" else "additionalProperties": inner[0]}
    return {} if kind == "any" else {"type": kind}
