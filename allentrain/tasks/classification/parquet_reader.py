"""The reader of Parquet files."""

from collections.abc import Iterable
from typing import Any, override

from allentrain.common.checks import DataError, suggest
from allentrain.common.file_utils import cached_path
from allentrain.common.runtime.extras import import_extra
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.records import ID_KEY, Cells
from allentrain.data.formats.table import fold
from allentrain.data.instance import Instance
from allentrain.tasks.classification.readers import CsvReader

ROWS_AT_ONCE = 4096


@DatasetReader.register("parquet")
class ParquetReader(CsvReader):
    """Reads labelled texts from a Parquet file, one batch of rows at a time. An error's line is its row, from 1."""

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        arrow = import_extra("pyarrow", "parquet")
        wanted = self._columns(labelled)
        try:
            with import_extra("pyarrow.parquet", "parquet").ParquetFile(cached_path(file_path)) as file:
                names = file.schema_arrow.names
                _check_columns(wanted, names, file_path)
                id_column = None if labelled else next((name for name in names if fold(name) == ID_KEY), None)
                batches = file.iter_batches(ROWS_AT_ONCE, columns=list({*wanted, id_column} - {None}))
                rows = (row for batch in batches for row in batch.to_pylist())
                for number, row in enumerate(rows, 1):
                    yield number, Cells([row[name] for name in wanted], _plain_id(row.get(id_column)))
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"this cannot be read as Parquet: {error}", file_path) from None

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        for text in record[: len(self._text_columns)]:
            if not isinstance(text, str):
                raise DataError(f"the text must be a string, not {text!r:.40}.")
        return self._from_cells(record)


def _check_columns(wanted: list[str], names: list[str], file_path: str) -> None:
    missing = [name for name in wanted if name not in names]
    if missing:
        raise DataError(f"there is no column named {missing[0]!r}.\n{suggest(missing[0], names, 'columns')}", file_path)


def _plain_id(value: Any) -> Any:
    """JSON has no dates, decimals or bytes."""
    if isinstance(value, bytes):
        return value.hex()
    return value if value is None or isinstance(value, str | int | float) else str(value)
