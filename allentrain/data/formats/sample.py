"""The top of a file, for a task to recognize and to write a first config for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.file_utils import numbered_lines, suffixes_of
from allentrain.data.formats.opening import open_source
from allentrain.data.formats.records import BlankRecord
from allentrain.data.formats.source import Format, Layout, Source

if TYPE_CHECKING:
    from allentrain.data.formats.table import Table

SAMPLE_SIZE = 5000
_CONLL_SUFFIXES = {".conll", ".conllu", ".conllx", ".conllup", ".gold_conll", ".v4_gold_conll", ".iob", ".iob2", ".bio"}
_TABLE_SUFFIXES = {".csv", ".tsv"}
_FORMATS_OF_LINES = ("table", "json_lines", "json_array", "fasttext", "label_first")
_LONGEST_SENTENCE = 200
_MOST_CONLL_COLUMNS = 10
_MOST_LINES = 0.9


@dataclass
class FileSample:
    """All but `path` are the user's choices, if any. `path` may also be rows, a DataFrame or a `datasets.Dataset`."""

    path: Any
    encoding: str = "utf-8"
    text_column: str | None = None
    label_column: str | None = None
    second_text_column: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    label_first: bool = False
    skip_bad_records: bool = False
    tag_names: list[str] | None = None

    @cached_property
    def lines(self) -> list[str]:
        """Blank ones too. A file that is not text has none."""
        if self._source.format not in _FORMATS_OF_LINES:
            return []
        return [line for _, line in islice(numbered_lines(self.path, self.encoding), SAMPLE_SIZE)]

    @cached_property
    def format(self) -> Format | Literal["conll"]:
        found = self._source.format
        if found not in ("table", "label_first"):
            return found
        filled = [line for line in self.lines if line.strip()]
        if not filled:
            raise DataError("the file is empty.")
        suffixes = suffixes_of(self.path)
        has_sentence_breaks = len(self.lines) - len(filled) > len(filled) / _LONGEST_SENTENCE
        if not has_sentence_breaks and ".csv" not in suffixes and self._has_other_sentence_ends():
            return "conll"
        if has_sentence_breaks and ".csv" not in suffixes and self._has_tagged_tokens():
            return "conll"
        has_short_lines = fmean(len(line.split()) for line in filled) < _MOST_CONLL_COLUMNS + 1
        if fmean(map(_has_cell_of_words, filled)) > _MOST_LINES and not suffixes & _CONLL_SUFFIXES:
            return found
        looks_like_conll = has_sentence_breaks and has_short_lines and not suffixes & _TABLE_SUFFIXES
        return "conll" if (looks_like_conll and not self.is_running_text) or suffixes & _CONLL_SUFFIXES else found

    @cached_property
    def is_running_text(self) -> bool:
        """Paragraphs, with blank lines between them, whose lines have no columns."""
        filled = [line for line in self.lines if line.strip() and not line.startswith("#")]
        if not filled or self._source.format != "table" or suffixes_of(self.path) & (_TABLE_SUFFIXES | _CONLL_SUFFIXES):
            return False
        has_paragraphs = sum(not line.strip() for line in self.lines) > max(2, len(filled) / _LONGEST_SENTENCE)
        has_marks = any(sum(mark in line for line in filled) > _MOST_LINES * len(filled) for mark in ",;|")
        has_tabs = sum("\t" in line.strip() for line in filled) > (1 - _MOST_LINES) * len(filled)
        widths = Counter(len(line.split()) for line in filled)
        return has_paragraphs and not has_marks and not has_tabs and max(widths.values()) < len(filled) / 2

    @cached_property
    def columns(self) -> dict[str, Sequence[Any]]:
        """The values by name. CoNLL has none.

        A column with no name goes by its number, as in "0", which readers take too. That of pandas' index is left out.
        """
        if self.format == "conll":
            return {}
        names = dict.fromkeys(name for row in self.rows for name in row)
        missing = None if self._table is None else ""
        columns: dict[str, Any] = {name: [row.get(name, missing) for row in self.rows] for name in names}
        if self.format == "fasttext" and any(isinstance(labels, list) for labels in columns["label"]):
            columns["label"] = [labels if isinstance(labels, list) else labels.split() for labels in columns["label"]]
        if self._table is not None and self.has_header:
            unnamed = [str(number) for number, name in enumerate(self._table.names()) if not name]
            for name in unnamed:
                values = columns.get(name, ())
                if not any(map(str.strip, values)) or (name == "0" and all(map(str.isdecimal, values))):
                    columns.pop(name, None)
        return columns

    @cached_property
    def rows(self) -> list[Mapping[str, Any]]:
        """The sound ones. The reader lists any others."""
        source = self._source if self._table is None else self._opened(self.has_header)
        top = [(line, row) for line, row in islice(source.rows(), SAMPLE_SIZE) if not isinstance(row, BlankRecord)]
        rows = [row for _, row in top if not isinstance(row, DataError)]
        if top and not rows:
            line, error = top[0]
            raise error.at(None, line)  # type: ignore[union-attr]
        return rows

    @cached_property
    def has_header(self) -> bool:
        """Where the first row could be a header or an example, the user is asked."""
        if self.header_if_certain is None:
            assert self._table is not None
            raise DataError(
                f"the first row, {self._table.likely_header.cells!r:.100}, could be a header or an example. "
                "If it is an example, add --no-header. If not, add --header."
            )
        return self.header_if_certain

    @cached_property
    def header_if_certain(self) -> bool | None:
        """All but tables and workbooks name their columns."""
        from allentrain.data.formats.header import is_header

        if self._table is None:
            return True
        if self.header is not None:
            return self.header
        first = self._table.likely_header
        chosen = {self.text_column, self.label_column, self.second_text_column}
        if any(name.strip() in chosen and not name.strip().isdecimal() for name in first.cells):
            return True
        below = [row for _, row in islice(self._table.body(first), SAMPLE_SIZE) if isinstance(row, list)]
        return is_header(first.cells, below)

    @property
    def reader_settings(self) -> JsonDict:
        """The keys that a reader of records needs, besides its columns and encoding, to read this file so."""
        settings: JsonDict = {}
        if self._table is not None and (not self.has_header or any(map(str.isdecimal, self.columns))):
            settings["header"] = self.has_header
        if self.sheet is not None:
            settings["sheet"] = self.sheet
        if self.format == "label_first":
            settings["label_first"] = True
        if self.skip_bad_records:
            settings["skip_bad_records"] = True
        return settings

    def name_of(self, choice: str) -> str:
        """The key in `columns` of a column that the user gave by its name or by its number."""
        if choice in self.columns or not choice.isdecimal():
            return choice
        names = self.all_names
        return names[int(choice)] if int(choice) < len(names) else choice

    @property
    def all_names(self) -> list[str]:
        """Those of `columns`, and the numbers of a table's columns that it leaves out."""
        if self._table is None or not self.has_header:
            return list(self.columns)
        return [name or str(number) for number, name in enumerate(self._table.names())]

    def class_names(self, name: str) -> list[str] | None:
        """What the numbers in a column, or in its lists, stand for, if the data says so."""
        return self._source.class_names(name)

    def _has_tagged_tokens(self) -> bool:
        """GermEval's files end in .tsv, and CoNLL-U's may have any name."""
        from allentrain.data.formats.conll import ConllColumns

        columns = ConllColumns(self.sentences)
        return bool(columns.with_spans) or columns.is_conllu or columns.has_tagged_words()

    def _has_other_sentence_ends(self) -> bool:
        from allentrain.data.formats.sentence_ends import has_marks, step_within_sentences

        return has_marks(self.lines) or (step_within_sentences(self.lines) == 1 and self._has_tagged_tokens())

    @cached_property
    def sentences(self) -> list[list[tuple[int, list[str]]]]:
        """Of CoNLL: each token's line number and cells."""
        from allentrain.data.formats.conll import read_sentences  # Every task loads this file, and few read CoNLL.

        return list(islice(read_sentences(self.path, self.encoding), SAMPLE_SIZE))

    @property
    def size(self) -> int:
        """About how many records the sample has."""
        if self.format == "conll":
            return len(self.sentences)
        if self.format in ("table", "json_lines"):  # A task may read these in a way of its own.
            return sum(1 for line in self.lines if line.strip())
        return len(self.rows)

    @cached_property
    def _source(self) -> Source:
        return self._opened(None)

    @property
    def _table(self) -> "Table | None":
        return self._source if self.format in ("table", "workbook") else None  # type: ignore[return-value]

    def _opened(self, header: bool | None) -> Source:
        return open_source(self.path, Layout(self.encoding, header, self.sheet, self.label_first))


def _has_cell_of_words(line: str) -> bool:
    """As a table of texts has, and CoNLL does not."""
    return "\t" in line and any(len(cell.split()) > 1 for cell in line.split("\t"))
