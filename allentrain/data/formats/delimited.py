"""Cuts the lines of CSV and TSV files into cells."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from allentrain.common.checks import DataError

MAX_CELL_LENGTH = 2**26
_LINES_TO_LEARN_FROM = 1000

Row = list[str] | DataError
Rows = Iterator[tuple[int, Row]]
Lines = Iterable[tuple[int, str]]


def allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))


def split_rows(lines: Callable[[], Lines], delimiter: str, width: int, has_quotes: bool = True) -> Rows:
    """The rows of a table that should have `width` columns, with or without CSV's quoting, whichever fits it all."""
    allow_long_cells()
    if not has_quotes:
        return ((number, line.rstrip("\n").split(delimiter)) for number, line in lines())
    if width == 1:  # No delimiter parts anything, so a comma is part of the text.
        is_quoted = _fits(_quoted_rows(lines(), "\t"), width)
    elif delimiter == "\t":
        # Most TSV files do not quote. Read as CSV, a bare quotation mark would swallow the rows after it.
        is_quoted = not _fits(_plain_rows(lines()), width) and _fits(_quoted_rows(lines(), "\t"), width)
    else:
        return _checked_rows(lines(), delimiter, width)
    return _quoted_rows(lines(), "\t") if is_quoted else _plain_rows(lines())


def _fits(rows: Rows, width: int) -> bool:
    return all(isinstance(row, list) and (len(row) == width or not "".join(row).strip()) for _, row in rows)


def _plain_rows(lines: Lines) -> Rows:
    for number, line in lines:
        cells = line.rstrip("\n").split("\t")
        yield number, list(map(_unquote, cells)) if '"' in line else cells


def _unquote(cell: str) -> str:
    inside = cell[1:-1]
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inside.replace('""', "")
    return inside.replace('""', '"') if is_quoted else cell


def _checked_rows(lines: Lines, delimiter: str, width: int) -> Rows:
    """Also refuses the faults that leave a row of the right shape."""
    lines = iter(lines)
    top = list(islice(lines, _LINES_TO_LEARN_FROM))
    usual = _UsualRows([row for _, row in _quoted_rows(top, delimiter) if isinstance(row, list)], delimiter, width)
    for number, row in _quoted_rows(chain(top, lines), delimiter, usual.has_swallowed_rows):
        if isinstance(row, list) and len(row) > width and usual.may_be_shifted(row):
            yield number, LongRow(row, width)
        else:
            yield number, row


class LongRow(DataError):
    def __init__(self, cells: list[str], width: int) -> None:
        super().__init__(
            f"this row has {len(cells)} cells, and the table has {width} columns. "
            "Put a text that holds the delimiter in double quotes."
        )
        self.cells = cells


class _UsualRows:
    """What the first rows of a table are like."""

    def __init__(self, rows: list[list[str]], delimiter: str, width: int) -> None:
        self._delimiter = delimiter
        self._width = width
        filled = [row for row in rows if any(row)]
        self._spare_cells = min((len(row) for row in filled), default=width) - width
        whole = [row for row in filled if len(row) == width]
        self._values = [{row[position].strip() for row in whole} - {""} for position in range(width)]

    def may_be_shifted(self, row: list[str]) -> bool:
        """A row that is too long by empty cells has a spare delimiter at its end, or an unquoted one in a text."""
        filled = [position for position, cell in enumerate(row) if cell.strip()]
        if not filled or len(row) <= self._width + self._spare_cells:
            return False
        last = filled[-1]
        return last < self._width and row[last].strip() not in self._values[last]

    def has_swallowed_rows(self, row: list[str]) -> bool:
        """Whether a cell of several lines is really the rows between two stray quotation marks."""
        if len(row) != self._width:
            return False
        return any(self._holds_rows(row, position) for position, cell in enumerate(row) if "\n" in cell)

    def _holds_rows(self, row: list[str], position: int) -> bool:
        before, after = row[:position], row[position + 1 :]
        text = self._delimiter.join([*[""] * len(before), row[position], *[""] * len(after)])
        lines = [line.split(self._delimiter) for line in text.split("\n") if line.strip()]
        if len(lines) < 2 or any(len(cells) < self._width for cells in lines):
            return False
        # Cells before the text are counted from the start of a line, and those after it from the end.
        others = [*range(len(before)), *range(-len(after), 0)]
        familiar = sum(any(self._is_familiar(cells[other], other, row) for other in others) for cells in lines)
        if 2 * familiar >= len(lines) - 1:
            return True
        is_prose = f"{self._delimiter} " in row[position]
        return len(lines) > 2 and not is_prose and all(len(cells) == self._width for cells in lines)

    def _is_familiar(self, cell: str, position: int, row: list[str]) -> bool:
        """A space after the delimiter marks prose."""
        return bool(cell) and (cell in self._values[position] or cell == row[position])


def _quoted_rows(lines: Lines, delimiter: str, is_merged: Callable[[list[str]], bool] | None = None) -> Rows:
    """After a broken quotation, reading goes on from the next line, so that the rows it swallowed are not lost."""
    source = iter(lines)
    again: deque[tuple[int, str]] = deque()  # Lines to read before any more of the source.
    taken: list[tuple[int, str]] = []  # Those of the row that is being read.

    def texts() -> Iterator[str]:
        while again:
            taken.append(again.popleft())
            yield taken[-1][1]
        for line in source:
            taken.append(line)
            yield line[1]

    while True:
        try:
            for row in csv.reader(texts(), delimiter=delimiter, strict=True, skipinitialspace=True):
                if len(taken) > 1 and is_merged is not None and is_merged(row):
                    raise csv.Error(f"it takes in the rows down to line {taken[-1][0]}")
                yield taken[0][0], row
                taken.clear()
            return
        except csv.Error as error:
            yield taken[0][0], DataError(f'a quotation is not closed properly ({error}). Write " as "" inside quotes.')
            again.extendleft(reversed(taken[1:]))
            taken.clear()
