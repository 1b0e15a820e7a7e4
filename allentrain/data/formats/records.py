"""What a record has besides its content: its `id`, and whether it is blank or bad."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from allentrain.common.checks import DataError

ID_KEY = "id"

Record = dict[str, Any]
"""The values of one row, by their roles."""
Records = Iterator[tuple[int, Record | DataError]]
"""Each record's first line, with the record or with what is wrong with it."""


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


def without_blanks[T](results: Iterable[T]) -> Iterator[T]:
    """For those who take what `read_for_prediction` gives as examples."""
    return (result for result in results if not isinstance(result, BlankRecord))


def id_of(record: Any) -> Any:
    if isinstance(record, Mapping):
        return record.get(ID_KEY)
    return getattr(record, "id", None)


def is_blank(record: Any) -> bool:
    """Whether it has values, and all but its `id` are empty texts."""
    if not isinstance(record, Mapping):
        return False
    values = [value for key, value in record.items() if key != ID_KEY]
    return bool(values) and all(isinstance(value, str) and not value.strip() for value in values)
