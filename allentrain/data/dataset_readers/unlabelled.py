"""Readers of data that has no labels, or whose labels must not be used."""

from collections.abc import Iterable
from typing import Any, override

from allentrain.common.file_utils import check_decoded
from allentrain.data import DatasetReader, Instance, Tokenizer
from allentrain.data.dataset_readers import RecordReader
from allentrain.data.dataset_readers.arguments import ReaderArguments
from allentrain.data.task import Task


class UnlabelledReader(DatasetReader):
    """Reads as `reader` does for prediction. If that still gives labels, they are dropped before anything sees them."""

    def __init__(self, reader: DatasetReader) -> None:
        super().__init__(reader.max_instances)
        self.reader = reader
        self.for_task = reader.for_task

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        gold_fields = Task.of(self.reader).gold_fields
        for instance in self.reader.read_unlabelled(file_path):
            for name in gold_fields:
                instance.fields.pop(name, None)
            yield instance


@DatasetReader.register("plain_text")
class PlainTextReader(RecordReader):
    """Reads one text a line, with no labels.

    Args:
        reader: Makes of each line the instance that `predict` would make of it.
        tokenizer: Splits the line for a reader that takes tokens, as a tagger's does.
    """

    def __init__(
        self,
        reader: DatasetReader,
        tokenizer: Tokenizer | None = None,
        encoding: str = "utf-8",
        max_instances: int | None = None,
        skip_bad_records: bool = False,
    ) -> None:
        super().__init__(encoding=encoding, skip_bad_records=skip_bad_records, max_instances=max_instances)
        self.reader = reader
        self.for_task = reader.for_task
        self._arguments = ReaderArguments(reader, Task.of(reader).input_is_words)
        self._tokenizer = tokenizer or Tokenizer.default()

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        return self._arguments.instance({"text": check_decoded(record).strip()}, self._tokenizer.tokenize)

    @override
    def apply_token_indexers(self, instance: Instance) -> None:
        self.reader.apply_token_indexers(instance)
