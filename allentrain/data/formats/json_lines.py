"""Reads values from a line of JSON, with errors that say what is wrong with it."""

import json
import re
from typing import Any

from allentrain.common import JsonDict
from allentrain.common.checks import DataError, suggest
from allentrain.common.file_utils import check_decoded

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<lone>\\ud[89a-f]..)", re.IGNORECASE)


def mend_surrogates(line: str) -> str:
    """JSON with the replacement character for each half of an emoji that was cut, which tokenizers refuse."""
    if "\\u" not in line or not line.lstrip().startswith("{"):
        return line
    return _ESCAPE.sub(lambda escape: "\\ufffd" if escape["lone"] else escape[0], line)


def parse_json_object(line: str) -> JsonDict:
    try:
        value = json.loads(check_decoded(line))
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise DataError(f"this is not valid JSON ({cause}). Each line must be one whole object.") from None
    if not isinstance(value, dict):
        raise DataError(f"each line must be a JSON object in braces, not {line.strip()[:40]}.")
    return value


def text_value(values: JsonDict, keys: list[str]) -> str:
    """The string under the first of `keys` that is there."""
    key = next(filter(values.__contains__, keys), keys[0])
    text = json_value(values, key)
    if not isinstance(text, str):
        raise DataError(f"{key!r} must be a string, not {json.dumps(text)[:40]}.")
    return text


def json_value(values: JsonDict, key: str) -> Any:
    if key not in values:
        raise DataError(f"there is no {key!r} key. {suggest(key, values, 'keys', most=10)}")
    return values[key]
