"""Tells from a column's first values whether each is one label, several or a number."""

import re
from collections import Counter
from typing import Any

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.data.formats.column_kinds import Values, filled, is_number, words_of
from allentrain.data.formats.numbers import read_number
from allentrain.tasks.classification.label_cells import (
    OTHER_DELIMITERS,
    are_switches,
    is_missing,
    items_in,
    written_list,
)

_NAMES_OF_LISTS = {"labels", "tags", "topics", "categories", "classes", "genres", "emotions", "ids"}
_NAMES_OF_NUMBERS = {"score", "rating", "stars", "similarity", "price", "value", "amount", "grade"}
_WHOLE_NUMBERS = re.compile(r"\d+(,\d+)*")
_FEW_CLASSES = 20
_STRAY_SHARE = 0.1


def label_type_of(name: str, values: Values) -> str:
    """As the readers' key of that name. Where two are plausible, the user is asked."""
    present = [value for value in filled(values) if not is_missing(value)]
    if _hold_lists(present):
        return "multiple"
    texts = [str(value).strip() for value in present]
    if any("," in text for text in texts) and all(map(_WHOLE_NUMBERS.fullmatch, texts)):
        return _type_of_numbers_with_commas(name, texts)
    if holds_fractions(values):
        return "number"
    if texts and all(map(is_number, texts)):
        _check_are_classes(name, list(map(read_number, texts)))
    delimiter = _delimiter_in(texts)
    return "single" if delimiter is None else _type_of_delimited(name, texts, delimiter)


def holds_fractions(values: Values) -> bool:
    """Gaps, and a few stray words whose lines the reader names, make no difference."""
    texts = Counter(str(value) for value in filled(values) if not is_missing(value))
    numbers = {text: read_number(text) for text in texts if is_number(text)}
    strays = texts.total() - sum(texts[text] for text in numbers)
    has_fraction = not all(number.is_integer() for number in numbers.values())
    return has_fraction and strays <= max(1, _STRAY_SHARE * texts.total())


def settings_for_lists(values: Values) -> JsonDict:
    """The reader's keys, for a column of any number of labels."""
    present = filled(values)
    delimiter = None if _hold_lists(present) else _delimiter_in(list(map(str, present)))
    settings: JsonDict = {} if delimiter is None else {"label_delimiter": delimiter}
    lists = [items_in(value, delimiter or ",") for value in present]
    if lists and all(len(items) > 1 and are_switches(items) for items in lists):
        settings["multi_hot"] = True
    return settings


def has_only_gaps_among_numbers(values: Values) -> bool:
    others = [value for value in values if not is_number(value)]
    return 0 < len(others) < len(values) and all(map(is_missing, others))


def _hold_lists(values: list[Any]) -> bool:
    """Labels such as [spam] are no lists, if none has quotation marks, or another number of items."""
    lists = [(value, items) for value in values if (items := _items_of(value)) is not None]
    # In R's c(a, b) and in <a><b>, a list of one is that item alone.
    if any(isinstance(value, list | tuple | dict) or value.startswith(("c(", "<")) for value, _ in lists):
        return True
    return len(lists) > len(values) / 2 and any(len(items) != 1 or items[0] != text[1:-1] for text, items in lists)


def _items_of(value: Any) -> list[str] | None:
    return list(map(str, value)) if isinstance(value, list | tuple) else written_list(value)


def _type_of_numbers_with_commas(name: str, texts: list[str]) -> str:
    cells = [text.split(",") for text in texts]
    words = set(words_of(name))
    if words & _NAMES_OF_NUMBERS:
        return "number"
    if all(len(cell) > 1 and are_switches(cell) for cell in cells):
        return "multiple"
    later = [part for cell in cells for part in cell[1:]]
    if all(len(part) == 3 for part in later):  # Thousands, perhaps.
        raise _question(name, texts, ",", "a number", "regression")
    if words & _NAMES_OF_LISTS or max(map(len, cells)) > 2:
        return "multiple"
    if any(len(part) > 1 and part.startswith("0") for part in later):
        return "number"
    raise _question(name, texts, ",", "a number", "regression")


def _check_are_classes(name: str, numbers: list[float]) -> None:
    """Classes' numbers are few, or else repeat and leave few gaps."""
    distinct = set(numbers)
    is_dense = max(distinct) - min(distinct) < 2 * len(distinct) and len(distinct) <= len(numbers) / 2
    is_named_as_numbers = _NAMES_OF_NUMBERS.intersection(words_of(name))
    if len(distinct) > _FEW_CLASSES and (is_named_as_numbers or not is_dense):
        raise DataError(
            f"{name!r} has {len(distinct):,} different whole numbers, which could be amounts or classes. "
            "Add --task regression or --task classification."
        )


def _delimiter_in(texts: list[str]) -> str | None:
    marks = (mark for mark in f"{OTHER_DELIMITERS}," if any(mark in text for text in texts))
    return next(marks, " " if _combine_freely(texts) else None)


def _combine_freely(texts: list[str]) -> bool:
    """Whether most words of the cells are also whole cells, unlike "very" in "very good"."""
    cells = {tuple(text.split()) for text in texts}
    combinations = [cell for cell in cells if len(cell) > 1 and not are_switches(cell)]
    words = {word for cell in combinations for word in cell}
    alone = {word for word in words if (word,) in cells}
    return len(combinations) > 2 and sum(map(alone.issuperset, combinations)) > len(combinations) / 2


def _type_of_delimited(name: str, texts: list[str], delimiter: str) -> str:
    """A label may have a comma in its name. The parts of a list also occur alone, or in other company."""
    cells = {tuple(part.strip() for part in text.split(delimiter) if part.strip()) for text in texts}
    occurrences = Counter(part for cell in cells for part in set(cell))
    parts = {part for cell in cells if len(cell) > 1 for part in cell}
    if all(occurrences[part] == 1 for part in parts):
        return "single"
    if delimiter == " " and not _NAMES_OF_LISTS.intersection(words_of(name)):
        raise _question(name, texts, delimiter, "one label", "classification")
    alone = {part for part in parts if (part,) in cells}
    changes_place = {cell[0] for cell in cells if cell} & {part for cell in cells for part in cell[1:]}
    if len(alone) > len(parts) / 2 or changes_place or _NAMES_OF_LISTS.intersection(words_of(name)):
        return "multiple"
    raise _question(name, texts, delimiter, "one label", "classification")


def _question(name: str, texts: list[str], delimiter: str, other_reading: str, other_task: str) -> DataError:
    example = next(text for text in texts if delimiter in text)
    return DataError(
        f"{example[:40]!r} in {name!r} could be several labels or {other_reading}. "
        f"Add --task multi_label or --task {other_task}."
    )
