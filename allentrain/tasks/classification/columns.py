"""Finds the texts and the labels among a file's columns."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

from allentrain.common.checks import DataError, suggest
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.sample import FileSample

LabelType = Literal["single", "multiple", "number"]

_LABEL_NAMES = ("label", "labels", "category", "class", "intent", "target", "sentiment", "topic", "tag", "score")


class Columns(NamedTuple):
    text: str
    label: str
    label_type: LabelType


def choose_columns(sample: FileSample) -> Columns:
    columns = sample.columns
    if len(columns) < 2:
        raise DataError("a header and rows are needed, with a column of texts and a column of labels.")
    noun = "key" if sample.format == "json_lines" else "column"
    for name in (sample.text_column, sample.label_column):
        if name is not None and name not in columns:
            raise DataError(f"there is no {noun} named {name!r}.\n{suggest(name, columns, f'{noun}s')}")
    text = sample.text_column or _longest(sample)
    label = sample.label_column or _label_beside(text, sample)
    return Columns(text, label, _label_type(columns[label]))


def _longest(sample: FileSample) -> str:
    def rank(name: str) -> tuple[bool, float]:
        texts = map(str, sample.columns[name])
        return name.casefold() not in _LABEL_NAMES, fmean(len(text.split()) + len(text) / 100 for text in texts)

    return max((name for name in sample.columns if name != sample.label_column), key=rank)


def _label_beside(text: str, sample: FileSample) -> str:
    others = {name: values for name, values in sample.columns.items() if name != text}
    named_like_labels = [name for name in others if name.casefold() in _LABEL_NAMES]
    repetitive = [name for name, values in others.items() if len(set(map(str, values))) <= len(values) / 2]
    candidates = named_like_labels or repetitive or list(others)
    if len(candidates) > 1:
        raise DataError(f"the label could be {' or '.join(map(repr, candidates))}. Choose with --label-column.")
    return candidates[0]


def _label_type(values: Sequence[Any]) -> LabelType:
    """Whole numbers are taken for classes."""
    if isinstance(values[0], list):
        return "multiple"
    try:
        numbers = [read_number(str(value)) for value in values]
    except DataError:
        return "single"
    return "single" if all(number.is_integer() for number in numbers) else "number"
