"""What every format gives, and how a reader asks for it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, ClassVar, Literal, NamedTuple

from allentrain.common.checks import DataError, RowNumber, suggest
from allentrain.data.formats.mends import Mends
from allentrain.data.formats.records import ID_KEY, BadRecord, BlankRecord, Record, Records, is_blank

Format = Literal[
    "table", "workbook", "parquet", "json_lines", "json_array", "fasttext", "label_first", "parallel", "rows"
]


class Column(NamedTuple):
    """Where a reader finds one of its roles."""

    role: str
    """The value's key in the record."""
    key: str | int
    """The column's name, or its number from 0."""
    usual_names: tuple[str, ...] = ()
    """With the role, these stand in for a key that the format cannot have, as a number in JSON."""
    is_text: bool = False
    """Any value but a string then makes the record a bad one."""
    is_gold: bool = False
    """It is then not read for prediction."""
    is_required: bool = True
    """Otherwise a record may lack the role."""

    @property
    def number(self) -> int | None:
        return int(self.key) if str(self.key).isdecimal() else None

    @property
    def name(self) -> str:
        """Its key in an input that `predict` is given as JSON."""
        return str(self.key) if self.number is None else self.role


class Layout(NamedTuple):
    """What a file cannot say of itself. Each format takes what concerns it."""

    encoding: str = "utf-8"
    header: bool | None = None
    sheet: str | int | None = None
    label_first: bool = False
    delimiter: str | None = None
    """Of a table with no header. Without one, it is the one that the rows agree on."""
    width: int | None = None
    """Likewise."""
    has_quotes: bool = True


class Source:
    """A file, or rows in memory, that can be read any number of times.

    A format whose rows name their own values writes only `rows`.
    """

    format: ClassVar[Format]
    noun: ClassVar[str] = "column"
    has_own_names: ClassVar[bool] = True
    """If not, the names are ours, and need not be those that the reader was told."""

    def __init__(self, data: Any, layout: Layout, mends: Mends) -> None:
        self.data = data
        self.layout = layout
        self.mends = mends

    def rows(self) -> Iterable[tuple[int, Mapping[Any, Any] | DataError]]:
        """Each row with all its values, under the file's names. A blank one is a `BlankRecord`."""
        raise NotImplementedError

    def names(self) -> list[str]:
        """Those of the columns or, where each row has its own, of the first rows."""
        rows = (row for _, row in islice(self.rows(), 100) if not isinstance(row, DataError))
        return list(dict.fromkeys(str(name) for row in rows for name in row))

    def class_names(self, name: str | int) -> list[str] | None:
        """What the numbers in a column, or in its lists, stand for, if the data says so."""
        return None

    def holds(self, columns: Sequence[Column]) -> bool:
        """Of lines of text: whether they surely have these columns, and are not each an input as they stand."""
        return False

    def records(self, columns: Sequence[Column], for_prediction: bool = False) -> Records:
        """`for_prediction`, blank records are there too, and each has its `id` and no gold."""
        return self._picked(self.rows(), wanted_of(columns, for_prediction), for_prediction)

    def _picked(self, rows: Iterable[tuple[int, Any]], columns: Sequence[Column], for_prediction: bool) -> Records:
        plan = [(column.role, str(column.key), column.is_text) for column in columns]
        for line, row in rows:
            if isinstance(row, DataError):
                if for_prediction or not isinstance(row, BlankRecord):
                    yield line, row
                continue
            record: Any = {}
            for role, key, is_text in plan:
                value = record[role] = row.get(key)
                if value is None or (is_text and type(value) is not str):
                    record = self._pick_with_care(row, columns, for_prediction)
                    break
            yield line, with_id(record, self._id_in(row)) if for_prediction else record

    def _pick_with_care(self, row: Mapping[Any, Any], columns: Sequence[Column], for_prediction: bool) -> Any:
        record = {}
        try:
            for column in columns:
                key = self._key_of(column, row)
                if key is None or (row[key] is None and not column.is_required):
                    continue
                value = record[column.role] = row[key]
                if column.is_text and not isinstance(value, str):
                    record[column.role] = self._in_place_of_text(key, value, for_prediction)
        except DataError as error:
            return BlankRecord() if for_prediction and is_blank(row) else error
        return record

    def _in_place_of_text(self, key: Any, value: Any, for_prediction: bool) -> str:
        if value is None and for_prediction and self.noun == "column":  # That is how a table has an empty cell.
            return ""
        raise DataError(f"{key!r} must be a string, not {json.dumps(value, default=str)[:40]}.")

    def _key_of(self, column: Column, names: Iterable[Any]) -> Any:
        names = list(names)
        position = position_of(column, list(map(str, names)), self.has_own_names)
        # Numbers that count the columns of a file with no header say nothing of a file that has names.
        if position is None and column.number is not None and column.number < len(names):
            position = column.number if self.layout.header else None
        if position is not None:
            return names[position]
        if not column.is_required:
            return None
        hint = suggest(column.name, map(str, names), f"{self.noun}s", most=10)
        raise DataError(f"there is no {column.name!r} {self.noun}. {hint}")

    def _id_in(self, row: Mapping[Any, Any]) -> Any:
        return row.get(ID_KEY)


def position_of(column: Column, names: Sequence[str], has_own_names: bool = True) -> int | None:
    """By its name, which may be in another case or have spaces for underscores."""
    key = str(column.key)
    if key in names:
        return names.index(key)
    folded = list(map(fold, names))
    if fold(key) in folded:
        return folded.index(fold(key))
    if has_own_names and column.number is None:
        return None
    return usual_position_of(column, names)


def usual_position_of(column: Column, names: Sequence[str]) -> int | None:
    folded = list(map(fold, names))
    return next((folded.index(name) for name in map(fold, (column.role, *column.usual_names)) if name in folded), None)


def wanted_of(columns: Sequence[Column], for_prediction: bool) -> list[Column]:
    return [column for column in columns if not (for_prediction and column.is_gold)]


def with_id(record: Record | DataError, record_id: Any) -> Record | DataError:
    if isinstance(record, DataError):
        return BadRecord.of(record, record_id)
    if record_id is not None:
        record[ID_KEY] = record_id
    return record


def fold(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def numbered_rows[T](rows: Iterable[T]) -> Iterator[tuple[int, T]]:
    """For data that has no lines, so that an error says "row"."""
    return zip(map(RowNumber, count(1)), rows, strict=False)
