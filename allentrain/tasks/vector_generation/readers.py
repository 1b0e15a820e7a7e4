"""Rows of numbers."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.util import derive_seed
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RolesReader
from allentrain.data.fields import Field, LabelField
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.records import BlankRecord, id_of
from allentrain.data.formats.source import Column
from allentrain.data.formats.vectors import vector_field
from allentrain.data.instance import Instance


class _NumberedRow(NamedTuple):
    number: int
    cells: dict[str, Any]
    id: Any


@DatasetReader.register("vectors")
class VectorsReader(RolesReader):
    """Reads each row of a table as the field `vector`, with a `seed` of its own.

    Args:
        columns: The names of the columns that hold a vector's numbers, in order.
    """

    for_task = "vector_generation"

    def __init__(
        self,
        columns: Sequence[str],
        encoding: str = "utf-8",
        max_instances: int | None = None,
        header: bool | None = None,
        sheet: str | int | None = None,
        skip_bad_records: bool = False,
    ) -> None:
        super().__init__(
            header=header,
            sheet=sheet,
            encoding=encoding,
            skip_bad_records=skip_bad_records,
            max_instances=max_instances,
        )
        if not columns:
            raise ConfigurationError("columns must name at least one column.")
        self._roles = [Column(f"column {name}", name) for name in columns]

    def text_to_instance(self, seed: Any, vector: list[float] | None = None) -> Instance:
        """Any value will do as a seed."""
        fields: dict[str, Field[Any]] = {"seed": LabelField(derive_seed(str(seed)), skip_indexing=True)}
        if vector is not None:
            fields["vector"] = vector_field(vector, len(self._roles), "the vector")
        return Instance(fields)

    @override
    def _columns(self) -> Sequence[Column]:
        return self._roles

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        numbers = count()
        for line, row in super()._records(file_path, labelled):
            if isinstance(row, BlankRecord):
                yield line, row
                continue
            number = next(numbers)
            yield line, row if isinstance(row, DataError) else _NumberedRow(number, row, id_of(row))

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        return self.text_to_instance(
            record.number, [read_number(str(record.cells[column.role])) for column in self._roles]
        )
