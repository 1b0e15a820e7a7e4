"""Readers of texts that have one label each."""

import json
from collections.abc import Iterable
from typing import Any

from overrides import override

from allentrain.common import JsonDict
from allentrain.common.checks import DataError, check_positive, suggest
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.dataset_readers.table import read_columns
from allentrain.data.fields import Field, LabelField, TextField
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token, Tokenizer, WordTokenizer

SEPARATOR_TOKEN = "@@SEPARATOR@@"


class ClassificationReader(RecordReader):
    """Makes instances with the fields `tokens` and `label`. With `skip_label_indexing`, labels are already ids."""

    text_key = "text"
    second_text_key = "second_text"

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tokenizer: Tokenizer | None = None,
        max_sequence_length: int | None = None,
        skip_label_indexing: bool = False,
        label_namespace: str = "labels",
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        check_positive(max_sequence_length=max_sequence_length)
        self._tokenizer = tokenizer or WordTokenizer()
        self._max_sequence_length = max_sequence_length
        self._skip_label_indexing = skip_label_indexing
        self._label_namespace = label_namespace

    def text_to_instance(self, text: str, label: str | int | None = None, second_text: str | None = None) -> Instance:
        """Two texts become one sequence, with a separator between them."""
        tokens = self._tokenizer.tokenize_for_field(text) if second_text is None else self._pair(text, second_text)
        fields: dict[str, Field[Any]] = {"tokens": TextField(tokens[: self._max_sequence_length], self._token_indexers)}
        if label is not None:
            fields["label"] = self._label_field(str(label))
        return Instance(fields)

    def _pair(self, text: str, second_text: str) -> list[Token]:
        return [*self._tokenizer.tokenize(text), Token(SEPARATOR_TOKEN), *self._tokenizer.tokenize(second_text)]

    def _label_field(self, label: str) -> LabelField:
        if not self._skip_label_indexing:
            return LabelField(label, self._label_namespace)
        if not label.isdecimal():
            raise DataError(f"with skip_label_indexing, a label must be a whole number from 0, not {label!r}.")
        return LabelField(int(label), self._label_namespace, skip_indexing=True)


@DatasetReader.register("text_classification_json")
class TextClassificationJsonReader(ClassificationReader):
    """Reads one JSON object a line. With a `label_key` of null, the data is unlabelled."""

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tokenizer: Tokenizer | None = None,
        *,
        text_key: str = "text",
        label_key: str | None = "label",
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, tokenizer, **kwargs)
        self.text_key = text_key
        self._label_key = label_key

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        values = parse_json_object(record)
        text = text_value(values, [self.text_key])
        if not labelled or self._label_key is None:
            return self.text_to_instance(text)
        return self.text_to_instance(text, self._checked_label(_label_text(values, self._label_key)))


@DatasetReader.register("csv")
class CsvReader(ClassificationReader):
    """Reads CSV or TSV by the names in its header. With a `label_column` of null, the data is unlabelled."""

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
        self._label_columns = [] if label_column is None else [label_column]

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        texts = [self.text_key, self.second_text_key][: 1 + self.reads_pairs]
        return read_columns(file_path, texts + self._label_columns * labelled, self.encoding, self._label_columns)

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        text, *rest = map(check_decoded, record)
        pair = {"second_text": rest.pop(0)} if self.reads_pairs else {}
        return self.text_to_instance(text, self._checked_label(rest[0]) if rest else None, **pair)


def parse_json_object(line: str) -> JsonDict:
    try:
        value = json.loads(check_decoded(line))
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise DataError(f"this is not valid JSON ({cause}). Each line must be one whole object.") from None
    if not isinstance(value, dict):
        raise DataError(f"each line must be a JSON object in braces, not {line.strip()[:40]}.")
    return value


def text_value(values: JsonDict, keys: list[str]) -> str:
    """The string under the first of `keys` that is there."""
    key = next(filter(values.__contains__, keys), keys[0])
    if not isinstance(text := _value(values, key), str):
        raise DataError(f"{key!r} must be a string, not {json.dumps(text)[:40]}.")
    return text


def _label_text(values: JsonDict, key: str) -> str:
    label = _value(values, key)
    if label is None or isinstance(label, list | dict) or label != label:
        raise DataError(f"the label must be a string or a number, not {json.dumps(label)[:40]}.")
    # A table with a gap in it is often saved with 1.0 for 1.
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _value(values: JsonDict, key: str) -> Any:
    if key not in values:
        raise DataError(f"there is no {key!r} key. {suggest(key, values, 'keys', most=10)}")
    return values[key]
