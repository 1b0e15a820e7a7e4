"""The reader of labelled pairs of texts, such as those of SNLI and MultiNLI."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, override

from allentrain.common.checks import place_of
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import MetadataField, TextField
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import PretrainedTransformerTokenizer, Tokenizer
from allentrain.tasks.classification.readers import ClassificationReader

logger = logging.getLogger(__name__)

_SNLI_LABEL = "gold_label"
_NO_AGREEMENT = "-"


@DatasetReader.register("snli")
class SnliReader(ClassificationReader):
    """Reads two texts and a label from each record, by default under SNLI's names.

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
        text_column: str | int = text_key,
        second_text_column: str | int = second_text_key,
        label_column: str | int = _SNLI_LABEL,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, tokenizer, **kwargs)
        is_pretrained = isinstance(tokenizer, PretrainedTransformerTokenizer)
        self._combine_input_fields = is_pretrained if combine_input_fields is None else combine_input_fields
        self._collapse_labels = collapse_labels
        self._choose_columns(text_column, second_text_column, label_column)
        self._marks_disagreement = label_column == _SNLI_LABEL

    @override
    def _records(self, file_path: Any, labelled: bool) -> Iterable[tuple[int, Any]]:
        skipped = 0
        marks_disagreement = labelled and self._marks_disagreement
        for number, record in super()._records(file_path, labelled):
            if marks_disagreement and isinstance(record, dict) and str(record["label"]).strip() == _NO_AGREEMENT:
                skipped += 1
            else:
                yield number, record
        if skipped:
            place = place_of(file_path)
            logger.info("Left out the %d pairs of %s that have the label -, for no agreement.", skipped, place)

    @override
    def _from_texts(self, texts: Sequence[str], label: Any) -> Instance:
        premise, hypothesis = texts
        instance = self.text_to_instance(premise, hypothesis, label)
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
