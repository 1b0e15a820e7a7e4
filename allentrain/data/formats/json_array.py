"""A JSON array of objects, read an object at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, override

from allentrain.common import JsonDict, limits
from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded, open_text
from allentrain.data.formats.json_lines import HALF_EMOJI, mend_surrogates
from allentrain.data.formats.source import Source, numbered_rows

_CHARACTERS_AT_ONCE = 2**16
_SPACE = re.compile(r"[\s\ufeff]*")


class JsonArray(Source):
    format = "json_array"
    noun = "key"

    @override
    def rows(self) -> Iterator[tuple[int, JsonDict | DataError]]:
        with open_text(self.data, self.layout.encoding) as file:
            yield from numbered_rows(self._row(*item) for item in _Scanner(file, self.data).items())

    def _row(self, value: Any, text: str) -> JsonDict | DataError:
        if not isinstance(value, dict):
            return DataError(f"each item of the array must be a JSON object in braces, not {text[:40]}.")
        try:
            mended = mend_surrogates(check_decoded(text))
        except DataError as error:
            return error
        if mended == text:
            return value
        self.mends.add(HALF_EMOJI)
        return dict(json.loads(mended))


class _Scanner:
    """Holds no more of the file than the item in hand."""

    def __init__(self, file: IO[str], path: str) -> None:
        self._file = file
        self._path = path
        self._text = ""
        self._position = 0
        self._lines_before = 0
        self._decode = json.JSONDecoder().raw_decode

    def items(self) -> Iterator[tuple[Any, str]]:
        """Each with its JSON. Arrays that follow one another, as when files are joined, are read as one."""
        while self._peek():
            self._take("[")
            while self._peek() != "]":
                yield self._item()
                if self._peek() != "]":
                    self._take(",")
            self._take("]")

    def _item(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = self._decode(self._text, self._position)
            except json.JSONDecodeError as error:
                # An item that is merely cut off fails at the end of what is there, or in a string that runs to it.
                may_go_on = error.pos >= len(self._text) - len("\\ud83d\\ude00") or "Unterminated" in error.msg
                if not (may_go_on and self._read_more()):
                    raise self._invalid(error.msg, error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._invalid(str(error), self._position) from None
            else:
                if end < len(self._text) or not self._read_more():
                    text = self._text[self._position : end]
                    self._position = end
                    return value, text

    def _peek(self) -> str:
        """The next character that is no space, or nothing at the end of the file."""
        while True:
            self._position = _SPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _take(self, character: str) -> None:
        if self._peek() != character:
            raise self._invalid(f"Expecting {character!r}" if self._peek() else "it breaks off", self._position)
        self._position += 1

    def _read_more(self) -> bool:
        held = len(self._text) - self._position
        if held > limits.MAX_LINE_LENGTH:
            raise DataError(f"an item may have at most {limits.MAX_LINE_LENGTH:,} characters.", self._path)
        more = self._file.read(max(_CHARACTERS_AT_ONCE, held))
        if more:
            self._lines_before += self._text.count("\n", 0, self._position)
            self._text = self._text[self._position :] + more
            self._position = 0
        return bool(more)

    def _invalid(self, cause: str, position: int) -> DataError:
        line = 1 + self._lines_before + self._text.count("\n", 0, position)
        return DataError(f"this is not a valid JSON array ({cause}).", self._path, line)
