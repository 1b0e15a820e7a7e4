"""Which task a file of labelled texts is for, and the reader that `init` writes for it."""

import logging
from collections import Counter

from allentrain.common import JsonDict
from allentrain.common.tag_schemes import mostly_span_tags
from allentrain.data.formats.column_kinds import filled, is_number, mean_words
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import fold
from allentrain.data.formats.text_columns import JSON_FORMATS
from allentrain.tasks.classification.columns import choose_columns
from allentrain.tasks.classification.label_types import has_only_gaps_among_numbers, label_type_of, settings_for_lists

logger = logging.getLogger(__name__)

_TASKS = {"single": "classification", "multiple": "multi_label", "number": "regression"}
_MARKS_OF_NO_LABEL = {"NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "\\N"}


def task_of(sample: FileSample) -> str | None:
    if sample.format == "conll" or sample.is_running_text or _has_lists_of_tokens(sample):
        return None
    texts, labels = choose_columns(sample)
    if len(labels) > 1:
        return "multi_label"
    if _has_a_token_in_each_row(sample, texts[0], labels[0]):
        return None
    values = sample.columns[labels[0]]
    has_named_classes = sample.class_names(labels[0]) and not any(isinstance(value, list) for value in values)
    label_type = "single" if has_named_classes else label_type_of(labels[0], values)
    if label_type == "single" and len(texts) == 2 and sample.second_text_column is None:
        return "pairs"
    return _TASKS[label_type]


def reader_for(sample: FileSample, label_type: str) -> JsonDict:
    texts, labels = choose_columns(sample, wants_several_labels=label_type == "multiple")
    is_json = sample.format in JSON_FORMATS
    noun = "key" if is_json else "column"
    reader: JsonDict = {"type": "text_classification_json" if is_json else "csv", f"text_{noun}": texts[0]}
    if len(texts) == 2:
        reader[f"second_text_{noun}"] = texts[1]
    reader[f"label_{noun}"] = labels[0] if len(labels) == 1 else labels
    if label_type != "single":
        reader["label_type"] = label_type
    values = sample.columns[labels[0]]
    if label_type == "multiple" and len(labels) == 1:
        reader |= settings_for_lists(values)
    if label_type != "number" and len(labels) == 1:
        reader |= settings_for_classes(sample, labels[0], label_type)
    if label_type == "number" and has_only_gaps_among_numbers(values):
        logger.warning("Some rows have no number in %r, so the config skips bad records, and lists them.", labels[0])
        reader["skip_bad_records"] = True
    if label_type == "single" and has_only_gaps_among_numbers(values):
        gap = next(value for value in values if not is_number(value))
        logger.warning("%r has numbers and %r, which is no number. For amounts, add --task regression.", labels[0], gap)
    return reader | sample.reader_settings


def settings_for_classes(sample: FileSample, column: str, label_type: str = "single") -> JsonDict:
    """The reader's keys for classes that the data names. Without names, it warns of what may be no class at all."""
    if names := sample.class_names(column):
        return {"label_names": names} | ({"multi_hot": False} if label_type == "multiple" else {})
    values = sample.columns[column]
    labels = {str(value).strip() for value in values}
    marks = labels & _MARKS_OF_NO_LABEL
    if "-1" in labels and "-2" not in labels and {"0", "1", "2"} <= labels:
        marks.add("-1")
    if marks and not has_only_gaps_among_numbers(values):
        logger.warning(
            "%r in %r is taken for a label. If it marks rows that have none, remove them.", min(marks), column
        )
    return {}


def _has_a_token_in_each_row(sample: FileSample, text: str, label: str) -> bool:
    if mean_words(sample.columns[text]) >= 1.5:
        return False
    numbers_sentences = any(fold(name).startswith("sent") for name in sample.columns.keys() - {text, label})
    is_named_so = numbers_sentences and fold(text) in ("word", "words", "token", "tokens")
    return is_named_so or mostly_span_tags(Counter(map(str, filled(sample.columns[label]))))


def _has_lists_of_tokens(sample: FileSample) -> bool:
    """Their tags would pass for a text's labels."""
    lists = [name for name, values in sample.columns.items() if any(isinstance(value, list) for value in values)]
    return sample.label_column is None and any(fold(name) in ("tokens", "words") for name in lists)
