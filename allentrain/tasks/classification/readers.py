"""Readers of texts, or pairs of texts, that have a label, several labels or a number."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, Literal, override

import torch

from allentrain.common.checks import DataError, check_positive
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.fields import Field, LabelField, ListField, MultiLabelField, TensorField, TextField
from allentrain.data.formats.json_lines import json_value, parse_json_object, text_value
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.table import read_columns
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Tokenizer

LabelType = Literal["single", "multiple", "number"]

_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|average|mean):?", re.IGNORECASE)


class ClassificationReader(RecordReader):
    """Makes instances with the fields `tokens` and `label`.

    Args:
        tokenizer: Splits each text into tokens. Without one, it is split into words and punctuation.
        max_sequence_length: Keeps only this many tokens from the start of a text. A pair that is joined into one
            sequence counts as one text, so its second text is cut first.
        skip_label_indexing: Takes each label for its own id, a whole number from 0. The model then needs `num_labels`.
        label_namespace: The part of the vocabulary that holds the labels. It must be the model's.
        label_type: Whether a text has one label, any number of them, or a number. Several labels are a list, or a text
            with `label_delimiter` between them.
        label_delimiter: What stands between the labels in one cell, if `label_type` is `multiple`.
    """

    for_task = "classification"
    text_key = "text"
    second_text_key = "second_text"
    reads_pairs = False

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tokenizer: Tokenizer | None = None,
        max_sequence_length: int | None = None,
        skip_label_indexing: bool = False,
        label_namespace: str = "labels",
        label_type: LabelType = "single",
        label_delimiter: str = ",",
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        check_positive(max_sequence_length=max_sequence_length)
        self._tokenizer = tokenizer or Tokenizer.default()
        self._max_sequence_length = max_sequence_length
        self._skip_label_indexing = skip_label_indexing
        self._label_namespace = label_namespace
        self._label_type = label_type
        self.for_task = {"multiple": "multi_label", "number": "regression"}.get(label_type, self.for_task)
        self._label_delimiter = label_delimiter

    @property
    def unused_arguments(self) -> list[str]:
        """Those of `text_to_instance` that the model was not trained with, and that a predictor leaves out."""
        return [] if self.reads_pairs else ["second_text"]

    def text_to_instance(self, text: str, label: Any = None, second_text: str | None = None) -> Instance:
        """Two texts become one sequence, with the tokenizer's separator between them."""
        fields: dict[str, Field[Any]] = {"tokens": self._text_field(text, second_text)}
        if label is not None:
            fields["label"] = self._label_field(label)
        return Instance(fields)

    def _from_texts(self, texts: Sequence[str], label: Any) -> Instance:
        """For a file's text, or its pair of texts."""
        if self.reads_pairs:
            instance = self.text_to_instance(texts[0], label, second_text=texts[1])
        else:
            instance = self.text_to_instance(texts[0], label)
        instance.origin = tuple(texts) if self.reads_pairs else texts[0]
        return instance

    def _text_field(self, text: str, second_text: str | None = None) -> Any:
        if second_text is None:
            tokens = self._tokenizer.tokenize_for_field(text)
        else:
            tokens = self._tokenizer.tokenize_pair(text, second_text)
        limit = self._max_sequence_length
        return TextField(tokens if limit is None else tokens[:limit], self._token_indexers)

    def _label_field(self, label: Any) -> Field[Any]:
        if self._label_type == "number":
            return TensorField(torch.tensor(float(label)))
        if self._label_type == "multiple":
            return MultiLabelField(label, self._label_namespace)
        if not self._skip_label_indexing:
            return LabelField(str(label), self._label_namespace)
        if not str(label).isdecimal():
            raise DataError(f"with skip_label_indexing, a label must be a whole number from 0, not {label!r}.")
        return LabelField(int(label), self._label_namespace, skip_indexing=True)

    def _read_label(self, value: Any) -> Any:
        """From a cell or a JSON value."""
        if self._label_type == "single":
            return self._checked_label(_label_text(value))
        if self._label_type == "number":
            return read_number(_label_text(value))
        if not isinstance(value, list):
            value = filter(str.strip, _label_text(value).split(self._label_delimiter))
        return list(dict.fromkeys(self._checked_label(_label_text(part)) for part in value))


@DatasetReader.register("text_classification_json")
class TextClassificationJsonReader(ClassificationReader):
    """Reads labelled texts, or pairs of texts, from a file with one JSON object a line.

    Args:
        segment_sentences: Has spaCy split each text into sentences, and makes `tokens` a list of them. No built-in
            model reads such a list.
        text_key: The key of each object that holds the text.
        label_key: The key that holds the label. With null, the data is unlabelled.
        second_text_key: The key that holds a pair's second text. The two become one sequence, with a separator between
            them.
    """

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tokenizer: Tokenizer | None = None,
        segment_sentences: bool = False,
        *,
        text_key: str = "text",
        label_key: str | None = "label",
        second_text_key: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, tokenizer, **kwargs)
        self.text_key = text_key
        self.second_text_key = second_text_key or self.second_text_key
        self.reads_pairs = second_text_key is not None
        self._label_key = label_key
        self._splitter = _sentence_splitter() if segment_sentences else None

    @override
    def _text_field(self, text: str, second_text: str | None = None) -> Any:
        field = super()._text_field
        if self._splitter is None:
            return field(text, second_text)
        sentences = self._splitter.split_sentences(text) or [""]
        return ListField([field(sentence, second_text) for sentence in sentences])

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        values = parse_json_object(record)
        texts = [text_value(values, [self.text_key])]
        if self.reads_pairs:
            texts.append(text_value(values, [self.second_text_key]))
        if not labelled or self._label_key is None:
            return self._from_texts(texts, None)
        return self._from_texts(texts, self._read_label(json_value(values, self._label_key)))


@DatasetReader.register("csv")
class CsvReader(ClassificationReader):
    """Reads labelled texts, or pairs of texts, from CSV or TSV by the names in its header.

    Args:
        text_column: The name of the column that holds the text.
        label_column: The name of the column that holds the label. With null, the data is unlabelled.
        second_text_column: The name of the column that holds a pair's second text. The two become one sequence, with a
            separator between them.
    """

    def __init__(
        self,
        text_column: str = "text",
        label_column: str | None = "label",
        second_text_column: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.text_key = text_column
        self.second_text_key = second_text_column or self.second_text_key
        self.reads_pairs = second_text_column is not None
        self._text_columns = [text_column] if second_text_column is None else [text_column, second_text_column]
        self._label_columns = [] if label_column is None else [label_column]

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        rows = read_columns(
            file_path, self._columns(labelled), self.encoding, self._label_columns, for_prediction=not labelled
        )
        # With a single label, such a row's empty cell gives it away.
        return _refusing_totals(rows) if labelled and self._label_columns and self._label_type != "single" else rows

    def _columns(self, labelled: bool) -> list[str]:
        return self._text_columns + self._label_columns if labelled else self._text_columns

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        if labelled and not any(map(str.strip, record)) and self._label_columns:
            raise DataError("this row has neither a text nor a label.")
        return self._from_cells(list(map(check_decoded, record)))

    def _from_cells(self, cells: Sequence[Any]) -> Instance:
        """The texts come first, and then the label if there is one."""
        if len(cells) == len(self._text_columns):
            return self._from_texts(cells, None)
        return self._from_texts(cells[:-1], self._read_label(cells[-1]))


def _sentence_splitter() -> Any:
    from allentrain.data.tokenizers import SpacySentenceSplitter  # Few configs need it.

    return SpacySentenceSplitter()


def _refusing_totals(rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    for (line, row), after in pairwise(chain(rows, [None])):  # type: ignore[misc]
        if after is None and isinstance(row, list) and _TOTAL.fullmatch(row[0].strip()):
            row = DataError(
                "this last row looks like a spreadsheet's total. Remove it or, if it is an example, move it up."
            )
        yield line, row


def _label_text(label: Any) -> str:
    if isinstance(label, str):
        return label
    is_nan = isinstance(label, float) and math.isnan(label)
    if is_nan or not isinstance(label, int | float):
        hint = ' For several, set the reader\'s label_type to "multiple".' if isinstance(label, list) else ""
        raise DataError(f"the label must be a string or a number, not {json.dumps(label, default=repr)[:40]}.{hint}")
    # A table with a gap in it is often saved with 1.0 for 1.
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
