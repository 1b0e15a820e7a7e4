"""Rows of numbers."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.util import derive_seed
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.dataset_readers.records import BlankRecord, id_of
from allentrain.data.fields import Field, LabelField
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.table import read_columns
from allentrain.data.formats.vectors import vector_field
from allentrain.data.instance import Instance


class _NumberedRow(NamedTuple):
    number: int
    cells: list[str]
    id: Any


@DatasetReader.register("vectors")
class VectorsReader(RecordReader):
    """Reads each row of a CSV or TSV file as the field `vector`, with a `seed` of its own.

    Args:
        columns: The names of the columns that hold a vector's numbers, in order.
    """

    for_task = "vector_generation"

    def __init__(self, columns: Sequence[str], encoding: str = "utf-8", max_instances: int | None = None) -> None:
        super().__init__(encoding=encoding, max_instances=max_instances)
        if not columns:
            raise ConfigurationError("columns must name at least one column.")
        self._columns = columns

    def text_to_instance(self, seed: Any, vector: list[float] | None = None) -> Instance:
        """Any value will do as a seed."""
        fields: dict[str, Field[Any]] = {"seed": LabelField(derive_seed(str(seed)), skip_indexing=True)}
        if vector is not None:
            fields["vector"] = vector_field(vector, len(self._columns), "the vector")
        return Instance(fields)

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        numbers = count()
        for line, row in read_columns(file_path, self._columns, self.encoding, for_prediction=not labelled):
            if isinstance(row, BlankRecord):
                yield line, row
                continue
            number = next(numbers)
            yield line, row if isinstance(row, DataError) else _NumberedRow(number, row, id_of(row))

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        return self.text_to_instance(record.number, list(map(read_number, record.cells)))
