"""Reads the labels in a cell or a JSON value, as people and their programs write them."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from allentrain.common.checks import DataError
from allentrain.data.dataset_readers.bad_records import NotSkippable
from allentrain.data.formats.literals import printed_items

OTHER_DELIMITERS = "|;"

_MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "?", "."}
_SWITCHES = {"0": False, "0.": False, "0.0": False, "false": False, "1": True, "1.": True, "1.0": True, "true": True}
_PAIRS_BEFORE_DOUBT = 10
_MOST_REMEMBERED = 10_000


def label_text(label: Any) -> str:
    if isinstance(label, str):
        return label
    is_nan = isinstance(label, float) and math.isnan(label)
    if is_nan or not isinstance(label, int | float):
        hint = ' For several, set the reader\'s label_type to "multiple".' if isinstance(label, list) else ""
        raise DataError(f"the label must be a string or a number, not {json.dumps(label, default=repr)[:40]}.{hint}")
    # A table with a gap in it is often saved with 1.0 for 1.
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def is_missing(value: Any) -> bool:
    """Whether it is one of the marks that stand in a column of numbers for no number."""
    return str(value).strip().casefold() in _MISSING


def switch_of(value: Any) -> bool | None:
    """Whether a 0 or a 1, in any spelling, is on. `None` for any other value."""
    return _SWITCHES.get(str(value).strip().casefold())


def written_list(value: Any) -> list[str] | None:
    """The items of a list, or of one that a program printed. `None` for any other value."""
    items = printed_items(value) if isinstance(value, str) else value
    if isinstance(items, dict) and are_switches(list(items.values())):  # As spaCy's `cats`.
        return [name for name, switch in items.items() if switch_of(switch)]
    return list(map(label_text, items)) if isinstance(items, list | tuple) else None


def items_in(value: Any, delimiter: str) -> list[str]:
    items = written_list(value)
    if items is not None:
        return items
    text = label_text(value)
    if delimiter not in text and len(text.split()) > 2 and are_switches(text.split()):
        return text.split()
    return [item.strip() for item in text.split(delimiter) if item.strip()]


def are_switches(items: Sequence[str]) -> bool:
    return all(switch_of(item) is not None for item in items)


def check_is_one_label(label: str) -> None:
    if len(written_list(label) or ()) > 1:
        raise NotSkippable(
            f'the label {label[:40]!r} is a list. Set the reader\'s label_type to "multiple", '
            "and the model's type to multi_label_classifier."
        )


def labels_switched_on(names: Sequence[str], values: Sequence[Any]) -> list[str]:
    """From a 0 or a 1 for each of the `names`."""
    for name, value in zip(names, values, strict=True):
        if switch_of(value) is None:
            raise DataError(f"the label {name!r} needs a 0 or a 1, not {str(value)[:40]!r}.")
    return [name for name, value in zip(names, values, strict=True) if switch_of(value)]


@dataclass
class _Seen:
    """What the cells so far have shown. It is apart from the settings, which decide a file's place in the cache."""

    remembered: dict[str, list[str]] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)
    opening_pairs: int | None = 0
    """How many cells there have been, as long as each was `[0, 1]` or `[1, 0]`."""
    places: list[str] = field(default_factory=list)
    """The labels of multi-hot cells that were given no names."""


class LabelLists:
    """Reads cells of any number of labels, and refuses those whose meaning the earlier cells put in doubt.

    With no `delimiter`, it is a comma. With `multi_hot` as `None`, three or more zeros and ones are a switch for each
    label, as labels in a list would not repeat. The labels are then the `names`, or else their places from 0.
    """

    def __init__(
        self, delimiter: str | None = None, multi_hot: bool | None = None, names: Sequence[str] | None = None
    ) -> None:
        self._delimiter = delimiter
        self._multi_hot = True if names and multi_hot is None else multi_hot
        self._names = names
        self._seen = _Seen()

    def read(self, value: Any) -> list[str]:
        if not isinstance(value, str):
            return self._read(value)
        if value in self._seen.remembered:
            return self._seen.remembered[value]
        labels = self._read(value)
        # Later cells may yet cast doubt on the others.
        is_settled = self._seen.opening_pairs is None and not any(mark in "".join(labels) for mark in OTHER_DELIMITERS)
        if is_settled and len(self._seen.remembered) < _MOST_REMEMBERED:
            self._seen.remembered[value] = labels
        return labels

    def _read(self, value: Any) -> list[str]:
        items = items_in(value, self._delimiter or ",")
        if not items:
            return items
        if self._multi_hot or (self._multi_hot is None and self._must_be_switches(items)):
            return self._switched_on(items)
        if self._delimiter is None and written_list(value) is None:
            self._check_delimiter(items)
        self._seen.listed.update(items)
        return items

    def _must_be_switches(self, items: list[str]) -> bool:
        is_binary = len(items) > 1 and are_switches(items)
        is_pair = is_binary and len(items) == 2
        if self._seen.opening_pairs is not None:
            self._seen.opening_pairs = self._seen.opening_pairs + 1 if is_pair else None
        if is_pair:
            are_all_pairs = (self._seen.opening_pairs or 0) >= _PAIRS_BEFORE_DOUBT
            is_in_doubt = items[0] == items[1] or are_all_pairs or bool(self._seen.places)
        else:
            is_in_doubt = bool(self._seen.listed if is_binary else self._seen.places)
        if is_in_doubt:
            raise NotSkippable(
                f"[{', '.join(items)[:40]}] could be a list of labels, or a 0 or a 1 for each label. "
                "Set the reader's multi_hot to false for the first, or to true for the second."
            )
        return is_binary and not is_pair

    def _switched_on(self, items: list[str]) -> list[str]:
        self._seen.places = self._seen.places or [str(place) for place in range(len(items))]
        names = self._names or self._seen.places
        if len(items) != len(names):
            raise DataError(f"a 0 or a 1 is needed for each of {len(names)} labels, but there are {len(items)}.")
        return labels_switched_on(names, items)

    def _check_delimiter(self, items: list[str]) -> None:
        for item in items:
            for mark in OTHER_DELIMITERS:
                if mark in item and self._seen.listed.issuperset(map(str.strip, item.split(mark))):
                    raise NotSkippable(
                        f"{item[:40]!r} could be one label or several. "
                        f'Set the reader\'s label_delimiter to "{mark}" for several, or to "," for one.'
                    )
