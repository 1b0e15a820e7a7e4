"""Names the kinds of data that no built-in task learns from, so that `init` takes none for something else."""

import re
from pathlib import Path
from typing import Any

from allentrain.common.checks import DataError
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.text_columns import JSON_FORMATS

_BRAT_ENTITY = re.compile(r"T\d+\t\S+ \d+ \d+[^\t]*\t")
_MARKED_ENTITIES = re.compile(r"<e1>.*</e1>", re.IGNORECASE)
_CONVERSATION = re.compile(r'^[\s\[]*\{\s*"(messages|conversations)"\s*:\s*\[\s*\{')
_MOST_IN_ONE_RECORD = 10
_OFFSET_KEYS = ({"start", "end"}, {"start_offset", "end_offset"})


def check_kind_is_read(sample: FileSample) -> None:
    if _is_brat(sample):
        raise DataError(
            "this is brat's standoff format, with entities as character offsets in .ann files, which no task reads. "
            "To train a tagger, write the entities as CoNLL tags."
        )
    if sample.format in JSON_FORMATS and sample.lines and _CONVERSATION.search("".join(sample.lines[:5])):
        raise DataError(
            "these are a chat's conversations, which no task reads. "
            "To learn single replies, write each as a `source` and a `target`."
        )
    lines = [line for line in sample.lines if line.strip()]
    has_labels_below = any(line.startswith("Comment:") for line in lines)
    if has_labels_below and any(map(_MARKED_ENTITIES.search, lines)):
        raise DataError(
            "this is SemEval's format for relations between marked entities, which no task reads. "
            "To train a classifier, write each sentence and its relation as a row of a table."
        )


def check_is_no_table_in_one_object(sample: FileSample) -> None:
    if sample.format != "json_lines" or sample.size != 1:
        return
    values = [value for row in sample.rows for value in row.values()]
    has_long_part = any(isinstance(value, list | dict) and len(value) > _MOST_IN_ONE_RECORD for value in values)
    if has_long_part or sum(isinstance(value, dict) for value in values) > _MOST_IN_ONE_RECORD:
        raise DataError(
            "this is one JSON object that holds all the data. Save the records as an array, or one on each line, "
            'as pandas does with orient="records".'
        )


def check_holds_no_spans(sample: FileSample) -> None:
    if sample.format in ("table", "workbook"):
        return
    for name, values in sample.columns.items():
        items = [value[0] for value in values if isinstance(value, list) and value]
        if items and all(map(_is_span, items)):
            raise DataError(
                f"{name!r} holds spans as character offsets, which no task reads. "
                "To train a tagger, write them as lists of `tokens` and `tags`. "
                "To leave them out, name the labels with --label-column."
            )


def _is_brat(sample: FileSample) -> bool:
    if isinstance(sample.path, str) and "://" not in sample.path:
        path = Path(sample.path)
        if any(path.glob("*.ann")) or (path.suffix == ".txt" and path.with_suffix(".ann").is_file()):
            return True
    return bool(sample.lines) and bool(_BRAT_ENTITY.match(sample.lines[0]))


def _is_span(item: Any) -> bool:
    if isinstance(item, dict):
        return any(keys <= item.keys() for keys in _OFFSET_KEYS)
    return isinstance(item, list) and list(map(type, item)) == [int, int, str]
