"""What a record that is to be predicted has besides its content: its `id`, and whether it is blank."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from allentrain.common.checks import DataError
from allentrain.data.formats.json_lines import parse_json_object

ID_KEY = "id"


class BadRecord(DataError):
    """What is wrong with one record, and that record's `id`."""

    id: Any = None

    @classmethod
    def of(cls, error: DataError, record_id: Any) -> "BadRecord":
        bad = error if isinstance(error, BadRecord) else cls(error.cause, error.file, error.line)
        if bad.id is None:
            bad.id = record_id
        return bad


class BlankRecord(BadRecord):
    """Holds the place of a blank line or an empty row, which is no example but gets its line of output."""

    def __init__(self) -> None:
        super().__init__("this record is blank.")


class Cells(list[Any]):
    """The cells that a reader wants of a row, with the row's `id`."""

    def __init__(self, cells: Iterable[Any], row_id: Any) -> None:
        super().__init__(cells)
        self.id = row_id


def without_blanks[T](results: Iterable[T]) -> Iterator[T]:
    """For those who take what `read_for_prediction` gives as examples."""
    return (result for result in results if not isinstance(result, BlankRecord))


def id_of(record: Any) -> Any:
    """Of a JSON object, a line that holds one, or a row."""
    if isinstance(record, str) and f'"{ID_KEY}"' in record:
        record = _object_in(record)
    if isinstance(record, Mapping):
        return record.get(ID_KEY)
    return getattr(record, "id", None)


def is_blank(record: Any) -> bool:
    """Whether it has values, and all but its `id` are empty."""
    if isinstance(record, str):
        record = _object_in(record)
    if isinstance(record, Mapping):
        values = [value for key, value in record.items() if key != ID_KEY]
        return bool(values) and all(map(_is_empty_text, values))
    return isinstance(record, Cells) and all(cell is None or _is_empty_text(cell) for cell in record)


def _is_empty_text(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _object_in(line: str) -> Mapping[str, Any]:
    try:
        return parse_json_object(line)
    except DataError:
        return {}
