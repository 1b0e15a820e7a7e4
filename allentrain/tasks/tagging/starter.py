"""Finds a file's tokens and tags, for `init`."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.file_utils import suffixes_of
from allentrain.common.tag_schemes import OUTSIDE, are_io_tags, are_span_tags, mostly_span_tags
from allentrain.data.formats.conll import ConllColumns
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.sentences import (
    NO_SENTENCE_ENDS,
    POS_NAMES,
    SENTENCE_NAMES,
    TAG_NAMES,
    TOKEN_NAMES,
    WORD_NAMES,
    first_named,
    has_a_token_in_each_row,
    has_numbered_sentences,
    is_list,
    tags_of,
    text_of,
)
from allentrain.data.formats.source import fold

_SPANS = {"convert_to_coding_scheme": "BIO"}
_IO_SPANS = _SPANS | {"io_tags": True}
_SHARE_THAT_FITS = 0.8
_SHARE_WITH_TAGS = 0.98
_WORD_TAG_DELIMITERS = ("###", "/", "_", "|")


def holds_tagged_sentences(sample: FileSample) -> bool:
    if _word_tag_delimiter(sample) or sample.format == "conll":
        return True
    try:
        return _Table(sample).looks_tagged()
    except DataError:  # It may only be unclear which column has the tags.
        return sample.label_column is None and has_numbered_sentences(sample.columns)


def _word_tag_delimiter(sample: FileSample) -> str | None:
    """Of a sentence in each line, as in `The/DT cat/NN`."""
    if not sample.lines or suffixes_of(sample.path) & {".csv", ".tsv", ".json", ".jsonl"}:
        return None
    lines = [line.split() for line in sample.lines if line.strip()]
    pairs = [pair for line in lines for pair in line]
    if len(pairs) <= 2 * len(lines) or sample.text_column or sample.label_column:
        return None
    for delimiter in _WORD_TAG_DELIMITERS:
        if sum(delimiter in pair[1:-1] for pair in pairs) > _SHARE_WITH_TAGS * len(pairs):
            return delimiter if 2 * len(_tags_after(delimiter, sample)) < len(pairs) else None
    return None


def _tags_after(delimiter: str, sample: FileSample) -> Counter[str]:
    return Counter(pair.rpartition(delimiter)[2] for line in sample.lines for pair in line.split())


def _keys_for(tags: Counter[str]) -> JsonDict:
    if mostly_span_tags(tags):
        return _SPANS
    return _IO_SPANS if are_io_tags(tags) else {}


def labels_whole_sentences(sample: FileSample) -> bool:
    """Whether each has a label besides its tags, as SNIPS has an intent."""
    if sample.format == "conll" or _word_tag_delimiter(sample):
        return False
    return sample.label_column is None and _Table(sample).has_sentence_labels()


def reader_for(sample: FileSample) -> JsonDict:
    if delimiter := _word_tag_delimiter(sample):
        return {"type": "sequence_tagging", "word_tag_delimiter": delimiter} | _keys_for(_tags_after(delimiter, sample))
    if sample.format in ("conll", "label_first"):
        return _conll_reader(sample)
    return _Table(sample).reader()


def _conll_reader(sample: FileSample) -> JsonDict:
    if not all(choice is None or choice.isdecimal() for choice in (sample.text_column, sample.label_column)):
        raise ConfigurationError("A CoNLL file's columns are given by number, from 0.")
    columns = ConllColumns(sample.sentences)
    tokens = int(sample.text_column) if sample.text_column else columns.likeliest_tokens()
    tags = int(sample.label_column) if sample.label_column else columns.likeliest_tags(tokens)
    reader = {"type": "conll", "token_column": tokens, "tag_column": tags}
    if columns.width > 2 and (tokens, tags) == (columns.likeliest_tokens(), columns.likeliest_tags(tokens)):
        reader["training_layout"] = columns.layout
    if sample.tag_names:
        return reader | _named(sample.tag_names)
    return reader | _keys_for(columns.values[tags]) if tags < columns.width else reader


def _named(tag_names: list[str]) -> JsonDict:
    if are_span_tags(tag_names):
        return {"tag_names": tag_names} | _SPANS
    # A list of names that starts with O is one of entities, in which O is the commonest.
    counts = Counter(tag_names) + Counter({OUTSIDE: len(tag_names)})
    return {"tag_names": tag_names} | (_keys_for(counts) if tag_names[0] == OUTSIDE else {})


def _items(value: Any) -> list[str]:
    try:
        return tags_of(value) if isinstance(value, str | list) else [text_of(value)]
    except DataError:
        return []


class _Table:
    """Any format but CoNLL. Names tell the columns or, failing those, the values do."""

    def __init__(self, sample: FileSample) -> None:
        self._sample = sample
        self._columns = sample.columns
        self._items = {name: list(map(_items, values)) for name, values in self._columns.items()}
        self._tags = self._chosen(sample.label_column) or self._likeliest_tags()
        self._tokens = self._chosen(sample.text_column) or self._likeliest_tokens()
        self._is_by_rows = sample.format != "parallel" and has_a_token_in_each_row(self._columns[self._tokens])

    def looks_tagged(self) -> bool:
        if self._is_by_rows:
            is_named_so = fold(self._tokens) in WORD_NAMES
            return self._has_spans(self._tags) or (is_named_so and self._sentence_column() is not None)
        has_lists = any(map(is_list, self._columns[self._tokens]))
        has_several = any(len(tags) > 1 for tags in self._items[self._tags])
        is_of_words = has_lists or self._has_spans(self._tags) or self._sample.format == "parallel"
        return has_several and is_of_words and self._are_aligned(self._tokens, self._tags)

    def has_sentence_labels(self) -> bool:
        others = [name for name in self._columns if name != self._tags]
        return not self._is_by_rows and first_named(("label", "intent"), others) is not None

    def reader(self) -> JsonDict:
        reader: JsonDict = {"type": "tagging", "token_column": _key(self._tokens), "tag_column": _key(self._tags)}
        if self._is_by_rows:
            marks = self._sentence_column()
            if marks is not None:
                reader["sentence_column"] = _key(marks)
            elif all(line.strip(" \t\n,;|") for line in self._sample.lines[:-1]) and self._sample.format != "workbook":
                raise DataError(NO_SENTENCE_ENDS)
        reader |= self._sample.reader_settings
        if names := self._sample.class_names(self._tags) or self._sample.tag_names:
            return reader | _named(names)
        return reader | _keys_for(self._counts(self._tags))

    def _chosen(self, choice: str | None) -> str | None:
        name = None if choice is None else self._sample.name_of(choice)
        if name is not None and name not in self._columns:
            raise DataError(f"there is no column named {name!r}.\n{suggest(name, self._columns, 'columns')}")
        return name

    def _likeliest_tags(self) -> str:
        names = [name for name in self._columns if name != self._chosen(self._sample.text_column)]
        with_spans = list(filter(self._has_spans, names))
        found = first_named(TAG_NAMES, with_spans) or _only(with_spans)
        if found is None and not with_spans:
            found = first_named((*TAG_NAMES, *POS_NAMES), names)
        if found is None:
            raise DataError(f"it is not clear which of {_listed(names)} holds the tags. Choose with --label-column.")
        return found

    def _likeliest_tokens(self) -> str:
        names = [name for name in self._columns if name != self._tags and self._are_aligned(name, self._tags)]
        with_words = [name for name in names if not all(map(str.isdecimal, self._counts(name)))]
        found = first_named(TOKEN_NAMES, names) or first_named(TOKEN_NAMES, self._columns) or _only(with_words)
        if found is None or found == self._tags:
            choices = _listed(list(self._columns))
            raise DataError(f"it is not clear which of {choices} holds the tokens. Choose with --text-column.")
        return found

    def _sentence_column(self) -> str | None:
        names = [name for name in self._columns if name not in (self._tokens, self._tags)]
        return first_named(SENTENCE_NAMES, names) or _only([name for name in names if self._comes_in_runs(name)])

    def _comes_in_runs(self, name: str) -> bool:
        """Whether each value stands for a few rows, and never comes back."""
        values = self._columns[name]
        runs = [value for value, _ in groupby(filter(None, map(" ".join, self._items[name])))]
        return bool(self._items[name][0]) and 1 < len(runs) == len(set(runs)) < _SHARE_THAT_FITS * len(values)

    def _are_aligned(self, first: str, second: str) -> bool:
        fits = [len(one) == len(other) for one, other in zip(self._items[first], self._items[second], strict=True)]
        return sum(fits) >= _SHARE_THAT_FITS * len(fits)

    def _has_spans(self, name: str) -> bool:
        names = self._sample.class_names(name)
        return are_span_tags(names) if names else mostly_span_tags(self._counts(name))

    def _counts(self, name: str) -> Counter[str]:
        return Counter(item for items in self._items[name] for item in items)


def _key(name: str) -> str | int:
    return int(name) if name.isdecimal() else name


def _only(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
