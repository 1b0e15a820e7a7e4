"""What the readers of records have in common."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, override

from allentrain.common.checks import DataError, place_of
from allentrain.common.file_utils import numbered_lines, readable_again
from allentrain.common.label_spellings import bare_spelling, how_they_differ, meaning_of
from allentrain.data.dataset_readers.bad_records import BadRecords, NotSkippable, refusal
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred
from allentrain.data.fields import TextField
from allentrain.data.formats.json_lines import HALF_EMOJI, mend_surrogates, object_in
from allentrain.data.formats.mends import Mends
from allentrain.data.formats.opening import format_of, open_source
from allentrain.data.formats.records import BadRecord, BlankRecord, id_of, is_blank
from allentrain.data.formats.source import Column, Layout, Source
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import SingleIdTokenIndexer, TokenIndexer


class RecordReader(DatasetReader):
    """Cuts a file into records and parses each alone, so that an error names its line and spoils no other record.

    Args:
        token_indexers: The ways in which tokens become ids, under the names that the model's `token_embedders` use. By
            default, `tokens` gives one id for each word.
        encoding: The text encoding of the files, such as `cp1252`.
        allow_similar_labels: Keeps labels that differ only by case, spaces or idle zeros as different labels.
            Otherwise they are refused as typing mistakes.
        skip_bad_records: Leaves out the records that cannot be read, and lists them in the log. Otherwise they are
            refused.
    """

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        encoding: str = "utf-8",
        allow_similar_labels: bool = False,
        skip_bad_records: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._token_indexers = token_indexers or {"tokens": SingleIdTokenIndexer()}
        self.encoding = self._configured_encoding = encoding
        self._allow_similar_labels = allow_similar_labels
        self.skip_bad_records = skip_bad_records
        self._mends = Mends()
        self._labels: dict[str, str] = {}
        self._labels_by_meaning: dict[str, str] = {}
        self._spellings: dict[str, str] = {}

    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        """Yields each record, or a `DataError` in its place, with its first line. By default, a record is a line.

        Unless `labelled`, blank ones are there too.
        """
        lines = numbered_lines(file_path, self.encoding)
        return ((number, self._mended(line)) for number, line in lines if not labelled or line.strip())

    def _mended(self, line: str) -> str:
        mended = mend_surrogates(line)
        if mended != line:
            self._mends.add(HALF_EMOJI)
        return mended

    def _parse(self, record: Any, labelled: bool) -> Instance:
        """Raises a `DataError` for a bad record. Unless `labelled`, it looks at no label.

        What is odd but certain, it reads as meant and counts with `self._mends.add`.
        """
        raise NotImplementedError

    def _checked_label(self, label: str, line: int | None = None) -> str:
        """The first spelling of those that mean the same."""
        label = label.strip()
        first_spelling = self._labels.get(label) or self._add_label(label, line)
        if first_spelling != label:
            self._mends.add(f"labels {label!a} read as {first_spelling!a}")
        return first_spelling

    def _add_label(self, label: str, line: int | None) -> str:
        if not label:
            raise DataError("the label is empty.", line=line)
        meaning = meaning_of(label)
        earlier = self._spellings.setdefault(bare_spelling(label), label)
        if meaning_of(earlier) != meaning and not self._allow_similar_labels:
            raise NotSkippable(
                f"the label {label!r} differs from {earlier!r} {how_they_differ(label)}. "
                "If they are different labels, set the reader's allow_similar_labels to true.",
                line=line,
            )
        self._labels[label] = self._labels_by_meaning.setdefault(meaning, label)
        return self._labels[label]

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        place = place_of(file_path)
        skipped = BadRecords()
        self._mends.clear()
        results = self._results(file_path, place)
        for result in results:
            if not isinstance(result, DataError):
                yield result
            elif isinstance(result, NotSkippable):
                raise result
            elif self.skip_bad_records:
                skipped.add(result)
            else:
                raise refusal(result, results)
        self._mends.log(place)
        if skipped.count:
            self._mends.warn(f"{place}: {skipped.summary()}")

    def _results(self, file_path: Any, place: Any) -> Iterator[Instance | DataError]:
        for line, record in self.shard_iterable(self._records(file_path, labelled=True)):
            try:
                result: Instance | DataError = self._instance(place, True, line, record)
            except DataError as error:
                result = error
            yield result

    @override
    def deferred(self, file_path: Any) -> Iterator[Deferred]:
        # Only parsing tells which records are skipped, and all processes must number the others alike.
        if type(self)._read is not RecordReader._read or self.skip_bad_records:
            return super().deferred(file_path)
        return islice(self._deferred(readable_again(file_path)), self.max_instances)

    def _deferred(self, file_path: Any) -> Iterator[Deferred]:
        place = place_of(file_path)
        self._mends.clear()
        for line, record in self.shard_iterable(self._records(file_path, labelled=True)):
            yield partial(self._parse_deferred, file_path, place, line, record)
        self._mends.log(place)

    def _parse_deferred(self, file_path: Any, place: Any, line: int, record: Any) -> Instance:
        self._mends.partly_read = place
        try:
            return self._with_indexers(place, True, line, record)
        except DataError:
            deque(self._read(file_path), maxlen=0)  # It raises the whole list, whichever record this process met.
            raise
        finally:
            self._mends.partly_read = None

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        if type(self)._read is not RecordReader._read:
            yield from super().read_for_prediction(file_path)
            return
        file_path = readable_again(file_path)
        place = place_of(file_path)
        self._mends.clear()
        for line, record in self._records(file_path, labelled=False):
            yield self._for_prediction(place, line, record)
        self._mends.log(place)

    def _for_prediction(self, file_path: str, line: int, record: Any) -> Instance | DataError:
        if isinstance(record, str) and not record.strip():
            record = BlankRecord()
        # A reader of lines may take them for JSON.
        values = object_in(record) if isinstance(record, str) and record.lstrip().startswith("{") else record
        try:
            instance = self._with_indexers(file_path, False, line, record)
        except DataError as error:
            fault = BlankRecord().at(file_path, line) if is_blank(values) else error
            return BadRecord.of(fault, id_of(values))
        instance.id = id_of(values)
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


class RolesReader(RecordReader):
    """Picks its roles from the records of any format. A subclass writes `_columns`, and `_parse` gets a dict by role.

    Args:
        header: Whether a table's first row names its columns. It is needed only if they are all chosen by number.
        sheet: The name, or the number from 0, of a workbook's sheet. It is needed only if several hold data.
    """

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        *,
        header: bool | None = None,
        sheet: str | int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        self._layout = Layout(header=header, sheet=sheet)

    def _columns(self) -> Sequence[Column]:
        raise NotImplementedError

    def finds_its_columns_in(self, path: str) -> bool:
        """Whether a file that could be taken for plain text is laid out as this reader's data is."""
        try:
            if self._layout.label_first:
                return format_of(path, Layout(self.encoding)) == "label_first"
            return self._source(path).holds(self._columns())
        except (DataError, NotImplementedError):  # Some readers have no fixed columns.
            return False

    def _source(self, data: Any) -> Source:
        return open_source(data, self._layout._replace(encoding=self.encoding), self._mends)

    @override
    def _records(self, file_path: Any, labelled: bool) -> Iterable[tuple[int, Any]]:
        return self._source(file_path).records(self._columns(), for_prediction=not labelled)


def with_encoding(reader: DatasetReader, encoding: str | None) -> DatasetReader:
    """An encoding belongs to a file, and not to a model. `None` stands for the one that the reader was built with."""
    twin = reader.copied()
    for part in twin.with_inner_readers():
        if isinstance(part, RecordReader):
            part.encoding = encoding or part._configured_encoding
    return twin


def refuses_similar_labels(reader: DatasetReader) -> bool:
    """Whether the reader does so itself, or is made of others that all do."""
    if isinstance(reader, RecordReader):
        return not reader._allow_similar_labels
    parts = list(vars(reader).values())
    parts += [item for part in parts if isinstance(part, dict) for item in part.values()]
    inner = [part for part in parts if isinstance(part, DatasetReader)]
    return bool(inner) and all(map(refuses_similar_labels, inner))
