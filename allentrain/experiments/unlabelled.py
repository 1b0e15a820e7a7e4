"""Readers of data that has no labels, or whose labels must not be used."""

from collections.abc import Iterable
from typing import Any

from typing_extensions import override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded
from allentrain.data import DatasetReader, Instance, Tokenizer, Vocabulary
from allentrain.data.dataset_readers import RecordReader
from allentrain.data.dataset_readers.records import without_blanks
from allentrain.models import Model
from allentrain.predictors import Predictor
from allentrain.training.unlabelled.objective import LABEL_FIELDS


class UnlabelledReader(DatasetReader):
    """Reads as `reader` does for prediction. If that still gives labels, they are dropped before anything sees them."""

    def __init__(self, reader: DatasetReader) -> None:
        super().__init__(reader.max_instances)
        self.reader = reader

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        for result in without_blanks(self.reader.read_for_prediction(file_path)):
            if isinstance(result, DataError):
                raise result
            for name in LABEL_FIELDS:
                result.fields.pop(name, None)
            yield result


@DatasetReader.register("plain_text")
class PlainTextReader(RecordReader):
    """Reads one text a line, and has `reader` make the instance that `predict` would make of it.

    `tokenizer` splits the line for a reader that takes tokens, as a tagger's does.
    """

    def __init__(
        self,
        reader: DatasetReader,
        tokenizer: Tokenizer | None = None,
        encoding: str = "utf-8",
        max_instances: int | None = None,
    ) -> None:
        super().__init__(encoding=encoding, max_instances=max_instances)
        self.reader = reader
        # Only its way of making instances is used, and that needs no real model.
        self._predictor = Predictor(Model(Vocabulary()), reader, tokenizer=tokenizer)

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        return self._predictor._json_to_instance({"text": check_decoded(record).strip()})

    @override
    def apply_token_indexers(self, instance: Instance) -> None:
        self.reader.apply_token_indexers(instance)
