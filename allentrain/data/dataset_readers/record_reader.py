"""What the readers of text files have in common."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import numbered_lines
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred
from allentrain.data.dataset_readers.records import BadRecord, BlankRecord, id_of, is_blank
from allentrain.data.fields import TextField
from allentrain.data.formats.json_lines import mend_surrogates
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import SingleIdTokenIndexer, TokenIndexer
from allentrain.data.vocabulary import bare_spelling


class RecordReader(DatasetReader):
    """Cuts a file into records and parses each alone, so that an error names its line and spoils no other record.

    Args:
        token_indexers: The ways in which tokens become ids, under the names that the model's `token_embedders` use. By
            default, `tokens` gives one id for each word.
        encoding: The text encoding of the files, such as `cp1252`.
        allow_similar_labels: Keeps labels that differ only by case or spaces as different labels. Otherwise they are
            refused as typing mistakes.
    """

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        encoding: str = "utf-8",
        allow_similar_labels: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._token_indexers = token_indexers or {"tokens": SingleIdTokenIndexer()}
        self.encoding = encoding
        self._allow_similar_labels = allow_similar_labels
        self._labels: set[str] = set()
        self._spellings: dict[str, str] = {}

    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        """Yields each record, or a `DataError` in its place, with its first line. By default, a record is a line.

        Unless `labelled`, blank ones are there too.
        """
        lines = numbered_lines(file_path, self.encoding)
        if labelled:
            return ((number, line) for number, line in lines if line.strip())
        return ((number, mend_surrogates(line)) for number, line in lines)

    def _parse(self, record: Any, labelled: bool) -> Instance:
        """Raises a `DataError` for a bad record. Unless `labelled`, it looks at no label."""
        raise NotImplementedError

    def _checked_label(self, label: str, line: int | None = None) -> str:
        label = label.strip()
        if label not in self._labels:
            if not label:
                raise DataError("the label is empty.", line=line)
            earlier = self._spellings.setdefault(bare_spelling(label), label)
            if earlier != label and not self._allow_similar_labels:
                raise DataError(
                    f"the label {label!r} differs from {earlier!r} only by case or spaces. "
                    "If they are different labels, set the reader's allow_similar_labels to true.",
                    line=line,
                )
            self._labels.add(label)
        return label

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        records = self.shard_iterable(self._records(file_path, labelled=True))
        return (self._instance(file_path, True, line, record) for line, record in records)

    @override
    def deferred(self, file_path: Any) -> Iterator[Deferred]:
        if type(self)._read is not RecordReader._read:
            return super().deferred(file_path)
        records = islice(self.shard_iterable(self._records(file_path, labelled=True)), self.max_instances)
        return (partial(self._with_indexers, file_path, True, line, record) for line, record in records)

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        if type(self)._read is not RecordReader._read:
            yield from super().read_for_prediction(file_path)
            return
        for line, record in self._records(file_path, labelled=False):
            yield self._for_prediction(file_path, line, record)

    def _for_prediction(self, file_path: str, line: int, record: Any) -> Instance | DataError:
        if isinstance(record, str) and not record.strip():
            record = BlankRecord()
        try:
            instance = self._with_indexers(file_path, False, line, record)
        except DataError as error:
            fault = BlankRecord().at(file_path, line) if is_blank(record) else error
            return BadRecord.of(fault, id_of(record))
        instance.id = id_of(record)
        return instance

    def _instance(self, file_path: str, labelled: bool, line: int, record: Any) -> Instance:
        try:
            if isinstance(record, DataError):
                raise record
            instance = self._parse(record, labelled)
        except DataError as error:
            raise error.at(file_path, line) from None
        instance.file = file_path
        instance.line = line
        return instance

    def _with_indexers(self, file_path: str, labelled: bool, line: int, record: Any) -> Instance:
        instance = self._instance(file_path, labelled, line, record)
        self.apply_token_indexers(instance)
        return instance

    @override
    def apply_token_indexers(self, instance: Instance) -> None:
        for field in instance.fields.values():
            if isinstance(field, TextField) and field._token_indexers is None:
                field.token_indexers = self._token_indexers


def refuses_similar_labels(reader: DatasetReader) -> bool:
    """Whether the reader does so itself, or is made of others that all do."""
    if isinstance(reader, RecordReader):
        return not reader._allow_similar_labels
    parts = list(vars(reader).values())
    parts += [item for part in parts if isinstance(part, dict) for item in part.values()]
    inner = [part for part in parts if isinstance(part, DatasetReader)]
    return bool(inner) and all(map(refuses_similar_labels, inner))
