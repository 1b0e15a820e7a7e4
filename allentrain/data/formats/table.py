"""Tables as spreadsheets and people write them, with a header or without."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, ClassVar, NamedTuple, override

from allentrain.common.checks import DataError, suggest
from allentrain.common.file_utils import check_decoded, numbered_lines, suffixes_of
from allentrain.data.formats.delimited import LongRow, Row, Rows, allow_long_cells, split_rows
from allentrain.data.formats.dialects import describe_columns, has_row_names, is_parted_by_spaces
from allentrain.data.formats.records import ID_KEY, BlankRecord, Record, Records
from allentrain.data.formats.source import Column, Format, Source, fold, usual_position_of, wanted_of, with_id

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 50


class TopRow(NamedTuple):
    """One of the first lines, under one delimiter."""

    line: int
    delimiter: str
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


class _Shape(NamedTuple):
    delimiter: str
    width: int


class _Plan(NamedTuple):
    header: TopRow | None
    positions: dict[str, int]
    """By role."""


class Table(Source):
    """CSV or TSV."""

    format: ClassVar[Format] = "table"

    @override
    def records(self, columns: Sequence[Column], for_prediction: bool = False) -> Records:
        wanted = wanted_of(columns, for_prediction)
        header, positions = self._plan(wanted, columns)
        names = [] if header is None else list(map(fold, header.cells))
        id_position = names.index(ID_KEY) if ID_KEY in names else None
        width = len(names) or self._shape.width
        if header is not None and self._has_room_for_spills(header, wanted, positions):
            width = header.width
        needed = 1 + max((positions[column.role] for column in wanted if column.is_required), default=0)
        for line, row in self.body(header):
            record = row if isinstance(row, DataError) else _pick(row, positions, needed, width)
            if for_prediction:
                yield line, with_id(record, _cell_at(id_position, row))
            elif not isinstance(record, BlankRecord):
                yield line, record

    def _has_room_for_spills(self, header: TopRow, wanted: Sequence[Column], positions: dict[str, int]) -> bool:
        """Whether a text is followed only by nameless columns that are seldom filled.

        A spreadsheet saves a table so once it has cut some texts at their commas.
        """
        if not any(column.is_text and positions.get(column.role) == header.width - 1 for column in wanted):
            return False
        rows = [row for row in self._top if row.delimiter == header.delimiter and row.line > header.line]
        return 2 * sum(row.width > header.width for row in rows) < len(rows)

    @override
    def names(self) -> list[str]:
        if self.layout.header is False:
            return list(map(str, range(self._shape.width)))
        return [check_decoded(name).strip() for name in self.likely_header.cells]

    @override
    def rows(self) -> Iterator[tuple[int, Any]]:
        """A column with no name goes by its number."""
        header = None if self.layout.header is False else self.likely_header
        names = [name or str(number) for number, name in enumerate(self.names())]
        for line, row in self.body(header):
            if isinstance(row, DataError):
                yield line, row
            elif any(map(str.strip, row[len(names) :])):
                yield line, LongRow(row, len(names))
            else:
                yield line, dict(zip(names, row, strict=False))

    @override
    def holds(self, columns: Sequence[Column]) -> bool:
        header = self._plan(wanted_of(columns, for_prediction=True), columns).header
        names = set() if header is None else set(map(fold, header.cells))
        if sum(fold(str(column.key)) in names for column in columns if column.number is None) > 1:
            return True
        delimiter, width = self._shape if header is None else (header.delimiter, len(header.cells))
        rows = [row.cells for row in self._top if row.delimiter == delimiter]
        if width < 2 or any(len(cells) != width for cells in rows):
            return False
        if header is None and width < len(columns):
            return False
        if delimiter in "\t ":
            return True
        # In prose, a space follows a comma.
        return len(rows) > 2 and all(_has_bare(delimiter, line) for _, line in self._top_lines)

    def body(self, header: TopRow | None) -> Rows:
        """The rows under the header or, without one, all. An empty one is a `BlankRecord`."""
        if header is None:
            rows = self._rows_after(0, self._shape)
        else:
            rows = self._rows_after(header.line, _Shape(header.delimiter, len(header.cells)))
            rows = self._without_descriptions(rows)
            above = {row.line for row in self._top if row.line < header.line and row.width}
            self.mends.add("lines above the header left out", len(above))
        names = [] if header is None else list(map(fold, header.cells))
        # With one column, its name may be a text like any other.
        starts = {name.strip().lower() for name in header.cells} if header is not None and header.width > 1 else ()
        for line, row in rows:
            if isinstance(row, DataError):
                yield line, row
            elif row and row[0].lower() in starts and self._is_header_again(row, names, line):
                self.mends.add("repeated headers left out")
            elif any(map(str.strip, row)):
                yield line, row
            else:
                yield line, BlankRecord()

    def _without_descriptions(self, rows: Rows) -> Rows:
        top = list(islice(rows, 2))
        cells = [row for _, row in top if isinstance(row, list)]
        if len(cells) == 2 and describe_columns(*cells):
            self.mends.add("rows of Orange's column types and flags left out", 2)
            return rows
        return chain(top, rows)

    def _is_header_again(self, row: list[str], names: list[str], line: int) -> bool:
        """As where two files were joined."""
        found = list(map(fold, row))
        if found != names and sorted(found) == sorted(names):
            raise DataError("this is the header again, with its columns in another order.", self.data, line)
        return found == names

    @cached_property
    def likely_header(self) -> TopRow:
        """The first line that is as wide as most are."""
        delimiter, width = self._usual_shape
        rows = [row for row in self._top if row.delimiter == delimiter]
        if width == 1:
            return rows[0]
        return next((row for row in rows if row.width >= width), rows[0])

    def _rows_after(self, line: int, shape: _Shape) -> Rows:
        def lines() -> Iterator[tuple[int, str]]:
            return islice(numbered_lines(self.data, self.layout.encoding), line, None)

        return split_rows(lines, shape.delimiter, shape.width, has_quotes=self.layout.has_quotes or line > 0)

    @cached_property
    def _top_lines(self) -> list[tuple[int, str]]:
        allow_long_cells()
        lines = (line for line in numbered_lines(self.data, self.layout.encoding) if line[1].strip())
        return list(islice(lines, LINES_ABOVE_HEADER))

    @cached_property
    def _top(self) -> list[TopRow]:
        """Each line that may be the header, under each delimiter."""
        if not self._top_lines:
            raise DataError("the file is empty.", self.data)
        delimiters = dict.fromkeys(self._delimiters + (self.layout.delimiter or ""))
        rows = (row for delimiter in delimiters for row in self._top_under(delimiter))
        return sorted(rows, key=lambda row: row.line)

    def _top_under(self, delimiter: str) -> list[TopRow]:
        first, *others = (
            TopRow(number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            for number, line in self._top_lines
        )
        # Otherwise, the spare cell may come of a delimiter in each text.
        is_safely_parted = delimiter == "\t" or all(line.startswith('"') for _, line in self._top_lines)
        if is_safely_parted and has_row_names(first.cells, [row.cells for row in others]):
            first.cells.insert(0, "")
        return [first, *others]

    @cached_property
    def _delimiters(self) -> str:
        return " " if self._top_lines and is_parted_by_spaces(self._top_lines[0][1]) else DELIMITERS

    @cached_property
    def _usual_shape(self) -> _Shape:
        """Under the delimiter that most rows agree on. Texts are full of commas, and seldom have a tab."""
        shapes = Counter(_Shape(row.delimiter, row.width) for row in self._top_rows() if row.width > 1)
        if not shapes:
            return _Shape(self._top[0].delimiter, 1)
        is_tsv = ".tsv" in suffixes_of(self.data)

        def agreement(shape: _Shape) -> tuple[bool, int, bool, int]:
            has_tabs = shape.delimiter == "\t"
            return has_tabs and is_tsv, shapes[shape], has_tabs, shape.width

        return max(shapes, key=agreement)

    def _top_rows(self) -> Iterator[TopRow]:
        """As `_top`, but a quoted cell may have several lines."""
        texts = [line for _, line in self._top_lines]
        for delimiter in self._delimiters:
            quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
            for cells in csv.reader(texts, delimiter=delimiter, quoting=quoting, skipinitialspace=delimiter != "\t"):
                yield TopRow(0, delimiter, cells)

    @cached_property
    def _shape(self) -> _Shape:
        """Of a table with no header."""
        delimiter = self.layout.delimiter or self._usual_shape.delimiter
        if self.layout.width is not None:
            return _Shape(delimiter, self.layout.width)
        widths = Counter(len(row.cells) for row in self._top_rows() if row.delimiter == delimiter)
        return _Shape(delimiter, max(widths, key=widths.__getitem__, default=1))

    def _plan(self, wanted: Sequence[Column], columns: Sequence[Column]) -> _Plan:
        """`columns` has the gold ones too, which help to tell the header even where they are not read."""
        named = [column for column in wanted if column.number is None and column.is_required]
        if named or (self.layout.header is None and self._has_names_like_numbers(wanted)):
            header = self._header_with(named or wanted, columns)
        elif self.layout.header:
            header = self.likely_header
        else:
            return self._plan_by_numbers(wanted)
        positions = {column.role: self._position_in(header, column) for column in wanted}
        return _Plan(header, {role: position for role, position in positions.items() if position is not None})

    def _has_names_like_numbers(self, wanted: Sequence[Column]) -> bool:
        return all(column.key in self.likely_header.cells for column in wanted)

    def _plan_by_numbers(self, wanted: Sequence[Column]) -> _Plan:
        """A model that was trained on a file with no header may meet one whose header names the roles."""
        first_rows = [row for row in self._top if row.line == self._top[0].line]
        for row in sorted(first_rows, key=lambda row: -row.width):
            found = {column.role: usual_position_of(column, row.cells) for column in wanted}
            positions = {role: position for role, position in found.items() if position is not None}
            if len(set(positions.values())) == len(wanted) and self._is_all_names(row, wanted):
                self.mends.add(f"first rows taken for a header, as they name the columns ({', '.join(row.cells)})")
                return _Plan(row, positions)
        if self.layout.header is None:
            raise DataError(
                "the columns are chosen by number, so it is not clear whether the first row is a header. "
                "Set the reader's `header` to true or false.",
                self.data,
            )
        return _Plan(None, {column.role: column.number for column in wanted if column.number is not None})

    def _is_all_names(self, row: TopRow, wanted: Sequence[Column]) -> bool:
        """One usual name may be an example, such as the word "text", unless it is the role's very own."""
        return len(wanted) > 1 or wanted[0].role in map(fold, row.cells)

    def _header_with(self, named: Sequence[Column], columns: Sequence[Column]) -> TopRow:
        """The line near the top, and the delimiter, with most of the names."""

        def quality(row: TopRow) -> tuple[int, int, int, int]:
            names = set(map(fold, row.cells))
            num_named = sum(fold(str(column.key)) in names for column in named)
            num_all = sum(fold(str(column.key)) in names for column in columns)
            return num_named, num_all, -row.line, len(row.cells)

        return max(self._top, key=quality)

    def _position_in(self, header: TopRow, column: Column) -> int | None:
        names = list(map(fold, header.cells))
        name = fold(str(column.key))
        if names.count(name) > 1:
            raise DataError(f"the header has more than one column named {column.key!r}.", self.data, header.line)
        if name in names and isinstance(column.key, str):
            return names.index(name)
        if column.number is not None and column.number < len(names):
            return column.number
        if not column.is_required:
            return None
        try:
            found = [check_decoded(name).strip() for name in header.cells if name.strip()]
        except DataError as error:
            raise error.at(self.data, header.line) from None
        raise DataError(
            f"the header has no column named {column.key!r}.\n{suggest(str(column.key), found, 'columns')}\n"
            "If the file has no header, set the reader's `header` to false, and give the columns by number, from 0.",
            self.data,
            header.line,
        )


def _has_bare(delimiter: str, line: str) -> bool:
    return bool(re.search(rf"{re.escape(delimiter)}\S", line))


def _cell_at(position: int | None, row: Row) -> str | None:
    cells = row if isinstance(row, list) else getattr(row, "cells", [])
    return cells[position] if position is not None and position < len(cells) else None


def _pick(row: list[str], positions: dict[str, int], needed: int, width: int) -> Record | DataError:
    if len(row) != width or needed > width:
        if len(row) < needed:
            return DataError(f"this row has {len(row)} cells, and the table has {max(width, needed)} columns.")
        if any(map(str.strip, row[width:])):
            return LongRow(row, width)
        positions = {role: position for role, position in positions.items() if position < len(row)}
    record = {}
    for role, position in positions.items():
        cell = record[role] = row[position]
        if not cell.isascii():
            try:
                check_decoded(cell)
            except DataError as error:
                return error
    return record
