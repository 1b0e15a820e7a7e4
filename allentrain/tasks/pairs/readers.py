"""The reader of SNLI and MultiNLI."""

import logging
from collections.abc import Iterable
from itertools import islice
from typing import Any

from typing_extensions import override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.records import ID_KEY, BadRecord, BlankRecord, Cells, id_of
from allentrain.data.fields import MetadataField, TextField
from allentrain.data.formats.json_lines import parse_json_object, text_value
from allentrain.data.formats.table import read_columns
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import PretrainedTransformerTokenizer, Tokenizer
from allentrain.tasks.classification.readers import ClassificationReader

logger = logging.getLogger(__name__)

_KEYS = ("sentence1", "sentence2", "gold_label")
_NO_AGREEMENT = "-"


@DatasetReader.register("snli")
class SnliReader(ClassificationReader):
    """Reads `sentence1`, `sentence2` and `gold_label`, from JSON lines or from a table.

    With `combine_input_fields`, the default for a pretrained tokenizer, the pair is the field `tokens`. Otherwise it
    is `premise` and `hypothesis`. `collapse_labels` makes every label but entailment `non-entailment`.
    """

    for_task = "pairs"
    text_key, second_text_key = _KEYS[:2]
    reads_pairs = True

    def __init__(
        self,
        tokenizer: Tokenizer | None = None,
        token_indexers: dict[str, TokenIndexer] | None = None,
        combine_input_fields: bool | None = None,
        collapse_labels: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, tokenizer, **kwargs)
        is_pretrained = isinstance(tokenizer, PretrainedTransformerTokenizer)
        self._combine_input_fields = is_pretrained if combine_input_fields is None else combine_input_fields
        self._collapse_labels = collapse_labels

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        keys, skipped = _KEYS[: 2 + labelled], 0
        lines = super()._records(file_path, labelled)
        if any(line.lstrip().startswith("{") for _, line in islice(super()._records(file_path, labelled=True), 1)):
            rows: Iterable[tuple[int, Any]] = ((number, _from_json(line, keys)) for number, line in lines)
        else:
            rows = read_columns(file_path, keys, self.encoding, for_prediction=not labelled)
        for number, row in rows:
            if labelled and isinstance(row, list) and row[2].strip() == _NO_AGREEMENT:
                skipped += 1
            else:
                yield number, row
        if skipped:
            logger.info("Left out the %d pairs of %s that have the label -, for no agreement.", skipped, file_path)

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        premise, hypothesis, *label = map(check_decoded, record)
        return self.text_to_instance(premise, hypothesis, *map(self._read_label, label))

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


def _from_json(line: str, keys: Iterable[str]) -> list[str] | DataError:
    if not line.strip():
        return BlankRecord()
    try:
        values = parse_json_object(line)
        return Cells([text_value(values, [key]) for key in keys], values.get(ID_KEY))
    except DataError as error:
        return BadRecord.of(error, id_of(line))
