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
    _allow_long_cells()
    for line, row in _split_rows(lines, delimiter, width, has_quotes):
        if isinstance(row, DataError) or any(map(str.strip, row)):
            yield line, row
        elif keep_blank:
            yield line, BlankRecord()


def _allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))


def _split_rows(lines: Callable[[], Lines], delimiter: str, width: int, has_quotes: bool) -> Iterator[tuple[int, Row]]:
    """With or without CSV's quoting, whichever fits the whole file."""
    if not has_quotes:
        return ((number, line.rstrip("\n").split(delimiter)) for number, line in lines())
    if width == 1:  # No delimiter parts anything, so a comma is part of the text.
        is_quoted = _fits(_quoted_rows(lines(), "\t"), width)
    elif delimiter == "\t":
        # Most TSV files do not quote. Read as CSV, a bare quotation mark would swallow the rows after it.
        is_quoted = not _fits(_plain_rows(lines()), width) and _fits(_quoted_rows(lines(), "\t"), width)
    else:
        return _quoted_rows(lines(), delimiter)
    return _quoted_rows(lines(), "\t") if is_quoted else _plain_rows(lines())


def _pick(row: list[str], positions: list[int], width: int) -> Row:
    if len(row) <= max(positions) or any(map(str.strip, row[width:])):
        remedy = " Put a text that holds the delimiter in double quotes." if len(row) > width else ""
        return DataError(f"this row has {len(row)} cells, and the header has {width}.{remedy}")
    return [row[position] for position in positions]


def fold(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def guess_header(path: str, encoding: str) -> list[str]:
    """The names in the first line that is as wide as most are, under the delimiter that most lines agree on."""
    candidates = [_without_empty_names(header) for header in _top(path, encoding)]
    return list(map(check_decoded, _first_of_usual_width(candidates).names))


def _without_empty_names(header: Header) -> Header:
    return header._replace(names=[name.strip() for name in header.names if name.strip()])


def _first_of_usual_width(candidates: list[Header]) -> Header:
    shapes = Counter((header.delimiter, len(header.names)) for header in candidates if len(header.names) > 1)
    if not shapes:
        return candidates[0]
    widest_first = sorted(shapes, key=lambda shape: -shape[1])
    delimiter, width = max(widest_first, key=shapes.__getitem__)
    return next(header for header in candidates if header.delimiter == delimiter and len(header.names) >= width)


def _top(path: str, encoding: str) -> list[Header]:
    """Each line that may be the header, under each delimiter."""
    _allow_long_cells()
    candidates = [
        Header(number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in islice(numbered_lines(path, encoding), LINES_ABOVE_HEADER)
        if line.strip()
        for delimiter in DELIMITERS
    ]
    if not candidates:
        raise DataError("the file is empty.", path)
    return candidates


def _find_header(path: str, wanted: Sequence[str], likely: Sequence[str], encoding: str) -> Header:
    candidates = [header._replace(names=list(map(fold, header.names))) for header in _top(path, encoding)]

    def quality(header: Header) -> tuple[int, int, int, int]:
        num_wanted = sum(fold(name) in header.names for name in wanted)
        num_likely = sum(fold(name) in header.names for name in likely)
        return num_wanted, num_likely, -header.line, len(header.names)

    best = max(candidates, key=quality)
    for name in wanted:
        if best.names.count(fold(name)) > 1:
            raise DataError(f"the header has more than one column named {name!r}.", path, best.line)
        if fold(name) not in best.names:
            try:
                check_decoded("".join(best.names))
            except DataError as error:
                raise error.at(path, best.line) from None
            hint = suggest(name, [column[:40] for column in best.names], "columns")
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
    again: deque[tuple[int, str]] = deque()  # Lines to read before any more of the source.
    taken: list[tuple[int, str]] = []  # Those of the row that is being read.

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
