"""Finds the texts and the labels among a file's columns."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from allentrain.common.checks import DataError
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.text_columns import check_choices

LABEL_NAMES = ("label", "labels", "category", "class", "intent", "target", "sentiment", "topic", "tag", "score")


class Columns(NamedTuple):
    text: str
    label: str
    label_type: str
    """As the readers' key of that name."""


def choose_columns(sample: FileSample) -> Columns:
    if len(sample.columns.keys() - {sample.second_text_column}) < 2:
        raise DataError("a header and rows are needed, with a column of texts and a column of labels.")
    check_choices(sample)
    text = sample.text_column or _longest(sample)
    label = sample.label_column or label_beside([text, sample.second_text_column], sample)
    return Columns(text, label, label_type_of(sample.columns[label]))


def _longest(sample: FileSample) -> str:
    def rank(name: str) -> tuple[bool, float]:
        texts = map(str, sample.columns[name])
        return name.casefold() not in LABEL_NAMES, fmean(len(text.split()) + len(text) / 100 for text in texts)

    taken = (sample.label_column, sample.second_text_column)
    return max((name for name in sample.columns if name not in taken), key=rank)


def label_beside(texts: Sequence[str | None], sample: FileSample) -> str:
    others = {name: values for name, values in sample.columns.items() if name not in texts}
    named_like_labels = [name for name in others if name.casefold() in LABEL_NAMES]
    repetitive = [name for name, values in others.items() if len(set(map(str, values))) <= len(values) / 2]
    candidates = named_like_labels or repetitive or list(others)
    if len(candidates) > 1:
        raise DataError(f"the label could be {' or '.join(map(repr, candidates))}. Choose with --label-column.")
    return candidates[0]


def label_type_of(values: Sequence[Any]) -> str:
    """Whole numbers are taken for classes."""
    if isinstance(values[0], list):
        return "multiple"
    try:
        numbers = [read_number(str(value)) for value in values]
    except DataError:
        return "single"
    return "single" if all(number.is_integer() for number in numbers) else "number"
