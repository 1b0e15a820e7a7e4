"""Files with a JSON object on each line, and errors that say what is wrong with one."""

import json
import re
from collections.abc import Iterator
from typing import Any, override

from allentrain.common import JsonDict
from allentrain.common.checks import DataError, suggest
from allentrain.common.file_utils import check_decoded, numbered_lines, open_text
from allentrain.data.formats.records import BlankRecord
from allentrain.data.formats.source import Source

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<lone>\\ud[89a-f]..)", re.IGNORECASE)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_INDENTED = re.compile(r'\ufeff?\s*\{[ \t]*\n\s*"')
_BY_COLUMNS = re.compile(r'\{"[^"]*":\{"0":[^\n]*,"1":[^\n]*\n?$')
_CHARACTERS_TO_TELL = 2**16
HALF_EMOJI = "records in which half an emoji was replaced with \ufffd"


class JsonLines(Source):
    format = "json_lines"
    noun = "key"

    @override
    def rows(self) -> Iterator[tuple[int, JsonDict | DataError]]:
        decode = json.JSONDecoder().raw_decode
        self._check_has_lines()
        for number, line in numbered_lines(self.data, self.layout.encoding):
            if "\\" in line and (mended := mend_surrogates(line)) != line:
                self.mends.add(HALF_EMOJI)
                line = mended
            # Most lines are one object and nothing else, and json.loads takes twice as long over those.
            try:
                row, end = decode(line if line.isascii() else check_decoded(line))
                is_plain = type(row) is dict and line[end:] == "\n"
            except (ValueError, RecursionError, DataError):
                is_plain = False
            yield number, row if is_plain else _object_or_fault(line)

    def _check_has_lines(self) -> None:
        with open_text(self.data, self.layout.encoding) as file:
            top = file.read(_CHARACTERS_TO_TELL)
        if _INDENTED.match(top):
            raise DataError(
                "this is a JSON object that takes many lines. Save the records as an array, or one on each line.",
                self.data,
            )
        if _BY_COLUMNS.match(top):
            raise DataError('this is JSON by columns, as pandas writes. Save it with orient="records".', self.data)


def _object_or_fault(line: str) -> JsonDict | DataError:
    if not line.strip():
        return BlankRecord()
    try:
        return parse_json_object(line)
    except DataError as error:
        return error


def mend_surrogates(text: str) -> str:
    """JSON with the replacement character for each half of an emoji that was cut, which tokenizers refuse."""
    if not _SURROGATE.search(text) or not text.lstrip().startswith(("{", "[")):
        return text
    return _ESCAPE.sub(lambda escape: "\\ufffd" if escape["lone"] else escape[0], text)


def object_in(line: str) -> JsonDict | None:
    row = _object_or_fault(line)
    return None if isinstance(row, DataError) else row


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
