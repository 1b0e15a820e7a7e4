"""Labels that are stored as the numbers of their classes, as the `datasets` library has them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from allentrain.common.checks import DataError
from allentrain.tasks.classification.label_cells import label_text

_NO_LABEL = -1


def named_by_data(records: Iterable[tuple[int, Any]], names: Sequence[str] | None) -> Iterator[tuple[int, Any]]:
    """For data that says what its numbers stand for. With no `names`, the labels stay numbers."""
    for line, record in records:
        try:
            if isinstance(record, dict):
                record["label"] = _named(record["label"], names)
        except DataError as error:
            record = error
        yield line, record


def _named(label: Any, names: Sequence[str] | None) -> Any:
    if isinstance(label, list):
        return [_named(item, names) for item in label]
    if label == _NO_LABEL:
        raise DataError("the label is -1, which the `datasets` library writes where there is none.")
    return _name_at(label, names) if names and isinstance(label, int) else label


def name_of(label: Any, names: Sequence[str]) -> str:
    """A label that is a name already, or no whole number, stays as it is."""
    text = label_text(label).strip()
    digits = text.removesuffix(".0")
    if text in names or digits in names or not digits.removeprefix("-").isdecimal():
        return text
    return _name_at(int(digits[:18]), names)


def _name_at(number: int, names: Sequence[str]) -> str:
    if not 0 <= number < len(names):
        raise DataError(f"the label {number} has no name: the names are those of 0 to {len(names) - 1}.")
    return names[number]
