"""The top of a file, for a task to recognize and to write a first config for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Any, Literal

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.file_utils import numbered_lines, suffixes_of
from allentrain.data.formats.json_lines import parse_json_object
from allentrain.data.formats.table import guess_header, read_columns

SAMPLE_SIZE = 5000
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+")
_CONLL_SUFFIXES = {".conll", ".conllu", ".iob", ".iob2", ".bio"}
_TABLE_SUFFIXES = {".csv", ".tsv"}
_LONGEST_SENTENCE = 200
_MOST_CONLL_COLUMNS = 10


@dataclass
class FileSample:
    """`text_column`, `label_column` and `second_text_column` are the user's choices, if any."""

    path: str
    encoding: str = "utf-8"
    text_column: str | None = None
    label_column: str | None = None
    second_text_column: str | None = None

    @cached_property
    def lines(self) -> list[str]:
        """Blank ones too."""
        return [line for _, line in islice(numbered_lines(self.path, self.encoding), SAMPLE_SIZE)]

    @cached_property
    def format(self) -> Literal["json_lines", "conll", "table"]:
        filled = [line for line in self.lines if line.strip()]
        if not filled:
            raise DataError("the file is empty.")
        if filled[0].lstrip().startswith("{"):
            return "json_lines"
        suffixes = suffixes_of(self.path)
        has_sentence_breaks = len(self.lines) - len(filled) > len(filled) / _LONGEST_SENTENCE
        has_short_lines = fmean(len(line.split()) for line in filled) < _MOST_CONLL_COLUMNS + 1
        looks_like_conll = has_sentence_breaks and has_short_lines and not suffixes & _TABLE_SUFFIXES
        return "conll" if looks_like_conll or suffixes & _CONLL_SUFFIXES else "table"

    @cached_property
    def columns(self) -> dict[str, Sequence[Any]]:
        """The values of a table or of JSON lines, by name. CoNLL has none."""
        if self.format == "conll":
            return {}
        if self.format == "json_lines":
            rows = [_json_object(number, line) for number, line in enumerate(self.lines, 1) if line.strip()]
            return {key: [row.get(key) for row in rows] for key in rows[0]}
        names = guess_header(self.path, self.encoding)
        if any(_FRACTION.fullmatch(name.strip()) for name in names):
            raise DataError("the first row has a number where a column's name should be. Add a header above it.")
        top = islice(read_columns(self.path, names, self.encoding), SAMPLE_SIZE)
        table = [row for _, row in top if isinstance(row, list)]
        return dict(zip(names, zip(*table, strict=True), strict=False))

    @cached_property
    def sentences(self) -> list[list[tuple[int, list[str]]]]:
        """Of CoNLL: each token's line number and cells."""
        from allentrain.data.formats.conll import read_sentences  # Every task loads this file, and few read CoNLL.

        return list(islice(read_sentences(self.path, self.encoding), SAMPLE_SIZE))

    @property
    def size(self) -> int:
        """About how many records the sample has."""
        return len(self.sentences) if self.format == "conll" else sum(1 for line in self.lines if line.strip())


def _json_object(number: int, line: str) -> JsonDict:
    try:
        return parse_json_object(line)
    except DataError as error:
        raise error.at(None, number) from None
