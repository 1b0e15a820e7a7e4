"""Finds the columns of a file that hold two texts, for `init`."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

from allentrain.common.checks import DataError, suggest
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import fold

UsualNames = tuple[Collection[str], Collection[str]]
"""What the first text's column is often called, and the second's, in lower case and with spaces for underscores."""


def check_choices(sample: FileSample) -> None:
    """Each column that the user chose must be there, and be chosen once."""
    chosen = [name for name in (sample.text_column, sample.second_text_column, sample.label_column) if name is not None]
    noun = "key" if sample.format == "json_lines" else "column"
    for name in chosen:
        if name not in sample.columns:
            raise DataError(f"there is no {noun} named {name!r}.\n{suggest(name, sample.columns, f'{noun}s')}")
        if chosen.count(name) > 1:
            raise DataError(f"the {noun} {name!r} is chosen twice.")


def two_texts(sample: FileSample, usual_names: UsualNames, not_texts: Collection[str] = ()) -> tuple[str, str]:
    """The user's choices, or else those with a usual name, or else the only ones that can be, in the file's order."""
    if len(sample.columns) < 2:
        raise DataError("a header and rows are needed, with two columns of texts.")
    check_choices(sample)
    taken = (sample.text_column, sample.second_text_column, sample.label_column)
    free = [name for name in sample.columns if name not in taken and fold(name) not in not_texts]
    first = sample.text_column or _only([name for name in free if fold(name) in usual_names[0]])
    second = sample.second_text_column or _only([name for name in free if fold(name) in usual_names[1]])
    if first and second:
        return first, second
    missing = [first, second].count(None)
    others = [name for name in free if name not in (first, second) and _holds_texts(name, sample.columns[name])]
    if len(others) > missing:
        others = [name for name in others if _mean_words(sample.columns[name]) >= 2]
    if len(others) != missing:
        raise DataError(
            f"it is not clear which two of {', '.join(map(repr, sample.columns))} hold the texts. "
            "Choose with --text-column and --second-text-column."
        )
    return first or others[0], second or others[-1]


def is_number(value: Any) -> bool:
    try:
        read_number(str(value))
    except DataError:
        return False
    return True


def is_id(name: str) -> bool:
    return fold(name).split()[-1:] in (["id"], ["idx"], ["index"])


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _holds_texts(name: str, values: Sequence[Any]) -> bool:
    return not is_id(name) and isinstance(values[0], str) and not all(map(is_number, values))


def _mean_words(values: Sequence[Any]) -> float:
    return fmean(len(str(value).split()) for value in values)
