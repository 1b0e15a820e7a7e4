"""Readers of texts, or pairs of texts, that have a label, several labels or a number."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, Literal, override

import torch

from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.data import fields
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RolesReader
from allentrain.data.fields import Field, LabelField, TextField
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.source import Column
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Tokenizer
from allentrain.tasks.classification.class_names import name_of, named_by_data
from allentrain.tasks.classification.label_cells import LabelLists, check_is_one_label, label_text, labels_switched_on

LabelType = Literal["single", "multiple", "number"]
LabelColumns = str | int | list[str] | None

_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|average|mean):?", re.IGNORECASE)
_SPREADSHEETS = ("table", "workbook")
_USUAL_TEXT_NAMES = ("texts", "sentence", "sentences", "sentence1", "premise")
_USUAL_SECOND_TEXT_NAMES = ("sentence2", "hypothesis")
_USUAL_LABEL_NAMES = ("labels", "gold_label")


class ClassificationReader(RolesReader):
    """Makes instances with the fields `tokens` and `label`.

    Args:
        tokenizer: Splits each text into tokens. Without one, it is split into words and punctuation.
        max_sequence_length: Keeps only this many tokens from the start of a text. A pair that is joined into one
            sequence counts as one text, so its second text is cut first.
        skip_label_indexing: Takes each label for its own id, a whole number from 0. The model then needs `num_labels`.
        label_namespace: The part of the vocabulary that holds the labels. It must be the model's.
        label_type: Whether a text has one label, any number of them, or a number. Several labels are a list, one that
            is written out, as in `['a', 'b']`, or a text with `label_delimiter` between them.
        label_delimiter: What stands between the labels in one cell, if `label_type` is `multiple`. With null, a comma.
        multi_hot: Whether several labels are given as a 0 or a 1 for each, as in `[0, 1, 0]`. With null, that is seen
            where there are three or more.
        label_names: What the places of such zeros and ones stand for. Without it, a label is its place, from 0. For a
            single label, or with `multi_hot` as false, it is what the labels 0, 1 and so on stand for, unless the data
            has names of its own.
        label_first: Says that each line of a plain text file is a label, a space and the text. Where the labels are
            numbers or codes, that is seen without it.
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
        label_delimiter: str | None = None,
        label_first: bool = False,
        multi_hot: bool | None = None,
        label_names: list[str] | None = None,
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
        if multi_hot and label_type != "multiple":
            raise ConfigurationError('multi_hot needs the label_type "multiple".')
        if label_names and (label_type == "number" or skip_label_indexing):
            raise ConfigurationError("label_names is for labels, and not for numbers or with skip_label_indexing.")
        self._class_names = label_names if label_type == "single" or multi_hot is False else None
        self._label_lists = LabelLists(label_delimiter, multi_hot, label_names)
        self._switch_roles: dict[str, str] = {}
        """For each label that has a column of its own, that column's role."""
        self._layout = self._layout._replace(label_first=label_first)

    def _choose_columns(self, text: str | int, second_text: str | int | None, label: LabelColumns) -> None:
        self._roles = [Column("text", text, _USUAL_TEXT_NAMES, is_text=True)]
        self.text_key = self._roles[0].name
        self.reads_pairs = second_text is not None
        if second_text is not None:
            self._roles.append(Column("second_text", second_text, _USUAL_SECOND_TEXT_NAMES, is_text=True))
            self.second_text_key = self._roles[1].name
        if isinstance(label, list):
            if not label or self._label_type != "multiple":
                raise ConfigurationError('A list of columns of labels needs names, and the label_type "multiple".')
            self._switch_roles = {name: f"label {name}" for name in label}
            self._roles += [Column(role, name, is_gold=True) for name, role in self._switch_roles.items()]
        elif label is not None:
            self._roles.append(Column("label", label, _USUAL_LABEL_NAMES, is_gold=True))

    @override
    def _columns(self) -> Sequence[Column]:
        return self._roles

    @override
    def _records(self, file_path: Any, labelled: bool) -> Iterable[tuple[int, Any]]:
        source = self._source(file_path)
        records = source.records(self._roles, for_prediction=not labelled)
        if labelled and self._roles[-1].role == "label" and (names := source.class_names(self._roles[-1].key)):
            records = named_by_data(records, names if self._class_names else None)
        # With a single label, such a row's empty cell gives it away.
        if labelled and self._roles[-1].is_gold and self._label_type != "single" and source.format in _SPREADSHEETS:
            return _refusing_other_rows(records)
        return records

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        label = self._read_label(record["label"]) if "label" in record else None
        if labelled and self._switch_roles:
            label = labels_switched_on(list(self._switch_roles), [record[role] for role in self._switch_roles.values()])
        if self.reads_pairs:
            return self._from_texts((record["text"], record["second_text"]), label)
        return self._from_texts((record["text"],), label)

    @property
    def unused_arguments(self) -> list[str]:
        """Those of `text_to_instance` that the model was not trained with, and that a predictor leaves out."""
        return [] if self.reads_pairs else ["second_text"]

    def text_to_instance(self, text: str, label: Any = None, second_text: str | None = None) -> Instance:
        """Two texts become one sequence, with the tokenizer's separator between them."""
        by_name: dict[str, Field[Any]] = {"tokens": self._text_field(text, second_text)}
        if label is not None:
            by_name["label"] = self._label_field(label)
        return Instance(by_name)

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
            return fields.TensorField(torch.tensor(float(label)))
        if self._label_type == "multiple":
            return fields.MultiLabelField(label, self._label_namespace)
        if not self._skip_label_indexing:
            return LabelField(str(label), self._label_namespace)
        if not str(label).isdecimal():
            raise DataError(f"with skip_label_indexing, a label must be a whole number from 0, not {label!r}.")
        return LabelField(int(label), self._label_namespace, skip_indexing=True)

    def _read_label(self, value: Any) -> Any:
        """From a cell or a JSON value."""
        if self._label_type == "number":
            return read_number(label_text(value))
        if self._label_type == "multiple":
            labels = map(self._name_of, self._label_lists.read(value))
            return list(dict.fromkeys(map(self._checked_label, labels)))
        text = self._name_of(value)
        if text not in self._labels:
            check_is_one_label(text)
        return self._checked_label(text)

    def _name_of(self, label: Any) -> str:
        return name_of(label, self._class_names) if self._class_names else label_text(label)


@DatasetReader.register("text_classification_json")
class TextClassificationJsonReader(ClassificationReader):
    """Reads labelled texts, or pairs of texts, by their keys in JSON, or from any other format.

    Args:
        segment_sentences: Has spaCy split each text into sentences, and makes `tokens` a list of them. No built-in
            model reads such a list.
        text_key: The key of each object that holds the text.
        label_key: The key that holds the label, or a list of keys that each hold a 0 or a 1 for the label of that
            name. With null, the data is unlabelled.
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
        label_key: str | list[str] | None = "label",
        second_text_key: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, tokenizer, **kwargs)
        self._choose_columns(text_key, second_text_key, label_key)
        self._splitter = _sentence_splitter() if segment_sentences else None

    @override
    def _text_field(self, text: str, second_text: str | None = None) -> Any:
        field = super()._text_field
        if self._splitter is None:
            return field(text, second_text)
        sentences = self._splitter.split_sentences(text) or [""]
        return fields.ListField([field(sentence, second_text) for sentence in sentences])


@DatasetReader.register("csv")
class CsvReader(ClassificationReader):
    """Reads labelled texts, or pairs of texts, from the columns of a table, or from any other format.

    Args:
        text_column: The name, or the number from 0, of the column that holds the text.
        label_column: The column that holds the label, or a list of columns that each hold a 0 or a 1 for the label of
            that name. With null, the data is unlabelled.
        second_text_column: The column that holds a pair's second text. The two become one sequence, with a separator
            between them.
    """

    def __init__(
        self,
        text_column: str | int = "text",
        label_column: LabelColumns = "label",
        second_text_column: str | int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._choose_columns(text_column, second_text_column, label_column)


@DatasetReader.register("parquet")
class ParquetReader(CsvReader):
    """Reads labelled texts, or pairs of texts, from the columns of a Parquet file, or from any other format."""


def _sentence_splitter() -> Any:
    from allentrain.data.tokenizers import SpacySentenceSplitter  # Few configs need it.

    return SpacySentenceSplitter()


def _refusing_other_rows(records: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Those of a spreadsheet that are no examples."""
    for (line, record), after in pairwise(chain(records, [None])):  # type: ignore[misc]
        if isinstance(record, dict) and not any(map(str.strip, record.values())):
            record = DataError("this row has neither a text nor a label.")
        elif after is None and isinstance(record, dict) and _TOTAL.fullmatch(record["text"].strip()):
            record = DataError(
                "this last row looks like a spreadsheet's total. Remove it or, if it is an example, move it up."
            )
        yield line, record
