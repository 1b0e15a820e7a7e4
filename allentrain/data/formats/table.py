"""Reads named columns from CSV and TSV files as spreadsheets and people write them."""

import csv
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from allentrain.common.checks import DataError, suggest
from allentrain.common.file_utils import check_decoded, numbered_lines
from allentrain.data.dataset_readers.records import ID_KEY, BadRecord, BlankRecord, Cells

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 50
MAX_CELL_LENGTH = 2**26

Row = list[str] | DataError
Lines = Iterable[tuple[int, str]]


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def read_columns(
    path: str, wanted: Sequence[str], encoding: str, likely: Sequence[str] = (), *, for_prediction: bool = False
) -> Iterator[tuple[int, Row]]:
    """Yields each row's first line, with its `wanted` cells or with what is wrong with it.

    The delimiter is the one under which a line near the top holds the wanted names, and most of the `likely` ones.
    `for_prediction`, empty rows are there too, and each row has its `id`.
    """
    header = _find_header(path, wanted, likely, encoding)
    positions = [header.names.index(fold(name)) for name in wanted]
    width = len(header.names)
    id_position = header.names.index(ID_KEY) if for_prediction and ID_KEY in header.names else None

    def body() -> Lines:
        return islice(numbered_lines(path, encoding), header.line, None)

    for line, row in table_rows(body, header.delimiter, width, keep_blank=for_prediction):
        if isinstance(row, DataError):
            yield line, row
        elif for_prediction:
            yield line, _with_id(_pick(row, positions, width), row, id_position)
        else:
            yield line, _pick(row, positions, width)


def _with_id(picked: Row, row: list[str], position: int | None) -> Row:
    row_id = row[position] if position is not None and position < len(row) else None
    return BadRecord.of(picked, row_id) if isinstance(picked, DataError) else Cells(picked, row_id)


def table_rows(
    lines: Callable[[], Lines], delimiter: str, width: int, has_quotes: bool = True, *, keep_blank: bool = False
) -> Iterator[tuple[int, Row]]:
    """The rows of a table that should have `width` columns. With `keep_blank`, an empty one is a `BlankRecord`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    rows = _quoted_rows(lines(), delimiter)
    if not has_quotes:
        rows = ((number, line.rstrip("\n").split(delimiter)) for number, line in lines())
    elif width == 1:  # No delimiter parts anything, so a comma is part of the text.
        rows = _quoted_rows(lines(), "\t") if _fits(_quoted_rows(lines(), "\t"), 1) else _plain_rows(lines())
    elif delimiter == "\t" and (_fits(_plain_rows(lines()), width) or not _fits(_quoted_rows(lines(), "\t"), width)):
        # Most TSV files do not quote. Read as CSV, a bare quotation mark would swallow the rows after it.
        rows = _plain_rows(lines())
    for line, row in rows:
        if isinstance(row, DataError) or any(map(str.strip, row)):
            yield line, row
        elif keep_blank:
            yield line, BlankRecord()


def _pick(row: list[str], positions: list[int], width: int) -> Row:
    if len(row) <= max(positions) or any(map(str.strip, row[width:])):
        remedy = " Put a text that holds the delimiter in double quotes." if len(row) > width else ""
        return DataError(f"this row has {len(row)} cells, and the header has {width}.{remedy}")
    return [row[position] for position in positions]


def fold(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def guess_header(path: str, encoding: str) -> list[str]:
    """The first line's names that has as many as most lines have, under the delimiter that most lines agree on."""
    lines = [
        each._replace(names=[name.strip() for name in each.names if name.strip()]) for each in _top(path, encoding)
    ]
    shapes = Counter((each.delimiter, len(each.names)) for each in lines if len(each.names) > 1)
    usual = max(shapes, key=lambda shape: (shapes[shape], shape[1]), default=None)
    wide_enough = (each for each in lines if usual and each.delimiter == usual[0] and len(each.names) >= usual[1])
    return list(map(check_decoded, next(wide_enough, lines[0]).names))


def _top(path: str, encoding: str) -> list[Header]:
    """Each line that may be the header, under each delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    candidates = [
        Header(number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in islice(numbered_lines(path, encoding), LINES_ABOVE_HEADER)
        for delimiter in DELIMITERS * bool(line.strip())
    ]
    if not candidates:
        raise DataError("the file is empty.", path)
    return candidates


def _find_header(path: str, wanted: Sequence[str], likely: Sequence[str], encoding: str) -> Header:
    candidates = [each._replace(names=list(map(fold, each.names))) for each in _top(path, encoding)]

    def quality(header: Header) -> tuple[int, int, int, int]:
        found = [sum(fold(name) in header.names for name in names) for names in (wanted, likely)]
        return found[0], found[1], -header.line, len(header.names)

    best = max(candidates, key=quality)
    for name in wanted:
        if best.names.count(fold(name)) > 1:
            raise DataError(f"the header has more than one column named {name!r}.", path, best.line)
        if fold(name) not in best.names:
            try:
                check_decoded("".join(best.names))
            except DataError as error:
                raise error.at(path, best.line) from None
            hint = suggest(name, [each[:40] for each in best.names], "columns")
            raise DataError(f"the header has no column named {name!r}.\n{hint}", path, best.line)
    return best


def _fits(rows: Iterable[tuple[int, Row]], width: int) -> bool:
    return all(isinstance(row, list) and (len(row) == width or not "".join(row).strip()) for _, row in rows)


def _plain_rows(lines: Lines) -> Iterator[tuple[int, Row]]:
    for number, line in lines:
        yield number, [_unquote(cell) for cell in line.rstrip("\n").split("\t")]


def _unquote(cell: str) -> str:
    inside = cell[1:-1]
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inside.replace('""', "")
    return inside.replace('""', '"') if is_quoted else cell


def _quoted_rows(lines: Lines, delimiter: str) -> Iterator[tuple[int, Row]]:
    """After a broken quotation, reading goes on from the next line, so that the rows it swallowed are not lost."""
    source = iter(lines)
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def next_line() -> str | None:
        if not again:
            again.extend(islice(source, 1))
        if not again:
            return None
        taken.append(again.popleft())
        return taken[-1][1]

    while True:
        try:
            for row in csv.reader(iter(next_line, None), delimiter=delimiter, strict=True, skipinitialspace=True):
                yield taken[0][0], row
                taken.clear()
            return
        except csv.Error as error:
            yield taken[0][0], DataError(f'a quotation is not closed properly ({error}). Write " as "" inside quotes.')
            again.extendleft(reversed(taken[1:]))
            taken.clear()
