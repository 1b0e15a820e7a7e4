"""Finds the texts and the labels among a file's columns."""

from collections.abc import Sequence
from typing import NamedTuple

from allentrain.common.checks import DataError
from allentrain.data.formats.column_kinds import (
    count_distinct,
    counts_rows,
    filled,
    holds_dates,
    holds_strings,
    is_id,
    repeats,
    words_of,
)
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import fold
from allentrain.data.formats.text_columns import check_choices, check_is_flat, chosen_labels, listed, texts_to_label
from allentrain.tasks.classification.label_cells import switch_of, written_list
from allentrain.tasks.classification.label_types import holds_fractions

_GOLD_LABEL = "gold label"
LABEL_NAMES = (
    *("label", "labels", _GOLD_LABEL, "category", "categories", "class", "intent", "target", "sentiment"),
    *("topic", "topics", "tag", "tags", "score"),
)
_ROWS_TO_EXPECT_REPEATS = 10
_SWITCHES_TO_BE_SURE = 3


class Columns(NamedTuple):
    texts: list[str]
    """One, or a pair's two."""
    labels: list[str]
    """One, or one of zeros and ones for each label."""


def choose_columns(sample: FileSample, wants_several_labels: bool = False) -> Columns:
    if not sample.columns:
        is_conll = sample.format == "conll"
        raise DataError("this is CoNLL, with a token a line." if is_conll else "this file has a header and no rows.")
    if len(sample.columns.keys() - {sample.second_text_column}) < 2:
        check_is_flat(sample)
        raise DataError(
            "this file has one column, and so no labels. If they are in a file beside it, give the folder. "
            "To learn to write such text, add --task language_modeling."
        )
    check_choices(sample)
    texts = texts_to_label(sample, not_texts=[name for name in sample.columns if fold(name) in LABEL_NAMES])
    return Columns(texts, chosen_labels(sample) or labels_beside(texts, sample, wants_several_labels))


def labels_beside(texts: Sequence[str], sample: FileSample, wants_several: bool = False) -> list[str]:
    candidates = _likeliest_labels(texts, sample)
    if not candidates:
        raise DataError(
            f"beside {listed(texts, 'and')} there is no column of labels. Choose one with --label-column. "
            "For two texts and no label, add --task seq2seq or --task retrieval."
        )
    if len(candidates) == 1:
        _check_are_no_texts(candidates[0], sample)
        return candidates
    switches = [name for name in candidates if _holds_switches(sample, name)]
    if switches == candidates and (wants_several or len(switches) >= _SWITCHES_TO_BE_SURE):
        return switches
    several = f" For a 0 or a 1 for each label, list the columns: {','.join(switches)}." if len(switches) > 1 else ""
    raise DataError(f"the label could be {listed(candidates)}. Choose with --label-column.{several}")


def _likeliest_labels(texts: Sequence[str], sample: FileSample) -> list[str]:
    others = {name: values for name, values in sample.columns.items() if name not in texts and filled(values)}
    named = [name for name in others if fold(name) in LABEL_NAMES]
    if named and not (len(named) == 1 and _may_be_a_subject(named[0], sample)):
        return [name for name in named if fold(name) == _GOLD_LABEL] or named
    usable = [name for name, values in others.items() if not holds_dates(values) and not counts_rows(values)]
    usable = [name for name in usable if not is_id(name) or words_of(name)[0] in LABEL_NAMES]
    usable = [name for name in usable if not _is_unnamed_and_sparse(sample, name)] or usable
    varied = [name for name in usable if count_distinct(others[name]) > 1 or _holds_switches(sample, name)]
    return [name for name in varied if repeats(others[name]) or holds_fractions(others[name])] or varied or usable


def _may_be_a_subject(name: str, sample: FileSample) -> bool:
    """A target may be what the text is about, as it is beside a stance."""
    values = sample.columns[name]
    return fold(name) == "target" and holds_strings(values) and repeats(values) and count_distinct(values) > 1


def _is_unnamed_and_sparse(sample: FileSample, name: str) -> bool:
    values = sample.columns[name]
    return name.isdecimal() and sample.has_header and len(filled(values)) < len(values) / 2


def _holds_switches(sample: FileSample, name: str) -> bool:
    return all(switch_of(value) is not None for value in filled(sample.columns[name]))


def _check_are_no_texts(name: str, sample: FileSample) -> None:
    values = filled(sample.columns[name])
    if len(values) < _ROWS_TO_EXPECT_REPEATS or not holds_strings(values) or written_list(values[0]) is not None:
        return
    parts = [part.strip() for value in values for part in str(value).replace("|", ",").replace(";", ",").split(",")]
    if count_distinct(parts) > 0.8 * len(parts):
        raise DataError(
            f"the values of {name!r}, such as {str(values[0])[:40]!r}, hardly repeat, so they are texts and no labels. "
            "Add --task seq2seq to learn to write them, or --task retrieval to learn to find them. "
            "If they are labels all the same, name that column with --label-column."
        )
