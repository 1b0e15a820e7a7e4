"""The reader of labelled pairs of texts, such as those of SNLI and MultiNLI."""

import logging
from collections.abc import Iterable
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.records import ID_KEY, BadRecord, BlankRecord, Cells, id_of
from allentrain.data.fields import MetadataField, TextField
from allentrain.data.formats.json_lines import json_value, parse_json_object, text_value
from allentrain.data.formats.table import read_columns
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import PretrainedTransformerTokenizer, Tokenizer
from allentrain.tasks.classification.readers import ClassificationReader

logger = logging.getLogger(__name__)

_SNLI_LABEL = "gold_label"
_NO_AGREEMENT = "-"


@DatasetReader.register("snli")
class SnliReader(ClassificationReader):
    """Reads two texts and a label from each JSON line or row of a table, by default under SNLI's names.

    Args:
        combine_input_fields: Makes the pair one field, `tokens`, for `basic_classifier`, in place of `premise` and
            `hypothesis`. With null, that is done if the tokenizer is a pretrained one.
        collapse_labels: Turns every label but `entailment` into `non-entailment`.
        text_column: The column, or JSON key, that holds the first text.
        second_text_column: The column, or JSON key, that holds the second text.
        label_column: The column, or JSON key, that holds the label. In `gold_label`, a `-` means that the labellers
            disagreed, and its pair is left out.
    """

    for_task = "pairs"
    text_key = "sentence1"
    second_text_key = "sentence2"
    reads_pairs = True

    def __init__(
        self,
        tokenizer: Tokenizer | None = None,
        token_indexers: dict[str, TokenIndexer] | None = None,
        combine_input_fields: bool | None = None,
        collapse_labels: bool = False,
        *,
        text_column: str = text_key,
        second_text_column: str = second_text_key,
        label_column: str = _SNLI_LABEL,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, tokenizer, **kwargs)
        is_pretrained = isinstance(tokenizer, PretrainedTransformerTokenizer)
        self._combine_input_fields = is_pretrained if combine_input_fields is None else combine_input_fields
        self._collapse_labels = collapse_labels
        self.text_key = text_column
        self.second_text_key = second_text_column
        self._label_column = label_column

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        skipped = 0
        marks_disagreement = labelled and self._label_column == _SNLI_LABEL
        for number, row in self._rows(file_path, labelled):
            if marks_disagreement and isinstance(row, list) and str(row[-1]).strip() == _NO_AGREEMENT:
                skipped += 1
            else:
                yield number, row
        if skipped:
            logger.info("Left out the %d pairs of %s that have the label -, for no agreement.", skipped, file_path)

    def _rows(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        """Each with its two texts and, if `labelled`, its label."""
        text_keys = [self.text_key, self.second_text_key]
        label_keys = [self._label_column] if labelled else []
        _, first_line = next(iter(super()._records(file_path, labelled=True)), (0, ""))
        if not first_line.lstrip().startswith("{"):
            return read_columns(file_path, text_keys + label_keys, self.encoding, for_prediction=not labelled)
        lines = super()._records(file_path, labelled)
        return ((number, _from_json(line, text_keys, label_keys)) for number, line in lines)

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        premise, hypothesis, *labels = (check_decoded(cell) if isinstance(cell, str) else cell for cell in record)
        instance = self.text_to_instance(premise, hypothesis, *map(self._read_label, labels))
        instance.origin = (premise, hypothesis)
        return instance

    def text_to_instance(self, premise: str, hypothesis: str, label: str | None = None) -> Instance:  # type: ignore[override]
        if self._combine_input_fields:
            instance = Instance({"tokens": self._text_field(premise, hypothesis)})
        else:
            texts: dict[str, TextField] = {
                "premise": self._text_field(premise),
                "hypothesis": self._text_field(hypothesis),
            }
            words = {f"{name}_tokens": field.words for name, field in texts.items()}
            instance = Instance({**texts, "metadata": MetadataField(words)})
        if label is not None:
            collapsed = self._collapse_labels and label != "entailment"
            instance.add_field("label", self._label_field("non-entailment" if collapsed else label))
        return instance


def _from_json(line: str, text_keys: list[str], label_keys: list[str]) -> list[Any] | DataError:
    if not line.strip():
        return BlankRecord()
    try:
        values = parse_json_object(line)
        texts = [text_value(values, [key]) for key in text_keys]
        labels = [json_value(values, key) for key in label_keys]
        return Cells(texts + labels, values.get(ID_KEY))
    except DataError as error:
        return BadRecord.of(error, id_of(line))
