"""Spans of sentences, and shorthands for `common.tag_schemes`."""

from collections.abc import Callable, Sequence
from typing import Any

from allentrain.common.tag_schemes import TagScheme, TypedStringSpan, convert_tags, tags_to_spans

Tags = Sequence[str]


def enumerate_spans(
    sentence: Sequence[Any],
    offset: int = 0,
    max_span_width: int | None = None,
    min_span_width: int = 1,
    filter_function: Callable[[Any], bool] | None = None,
) -> list[tuple[int, int]]:
    """The first and last position of each span whose tokens pass the filter."""
    widest = max_span_width or len(sentence)
    return [
        (offset + start, offset + end - 1)
        for start in range(len(sentence))
        for end in range(start + min_span_width, min(start + widest, len(sentence)) + 1)
        if filter_function is None or filter_function(sentence[start:end])
    ]


def bio_tags_to_spans(tag_sequence: Tags, classes_to_ignore: Tags | None = None) -> list[TypedStringSpan]:
    return tags_to_spans(tag_sequence, "BIO", classes_to_ignore)


def iob1_tags_to_spans(tag_sequence: Tags, classes_to_ignore: Tags | None = None) -> list[TypedStringSpan]:
    return tags_to_spans(tag_sequence, "IOB1", classes_to_ignore)


def bioul_tags_to_spans(tag_sequence: Tags, classes_to_ignore: Tags | None = None) -> list[TypedStringSpan]:
    return tags_to_spans(tag_sequence, "BIOUL", classes_to_ignore)


def bmes_tags_to_spans(tag_sequence: Tags, classes_to_ignore: Tags | None = None) -> list[TypedStringSpan]:
    return tags_to_spans(tag_sequence, "BMES", classes_to_ignore)


def to_bioul(tag_sequence: Tags, encoding: TagScheme = "IOB1") -> list[str]:
    """Tags of every `encoding` are read by the same rule."""
    return convert_tags(tag_sequence, "BIOUL")
