"""Parquet files, a batch of rows at a time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import cached_path
from allentrain.common.runtime.extras import import_extra
from allentrain.data.formats.in_memory import TypedColumns, class_names_in
from allentrain.data.formats.source import numbered_rows

ROWS_AT_ONCE = 4096


class Parquet(TypedColumns):
    format = "parquet"

    @override
    def names(self) -> list[str]:
        with self._opened() as file:
            return list(file.schema_arrow.names)

    @override
    def class_names(self, name: str | int) -> list[str] | None:
        """Those that the `datasets` library writes."""
        with self._opened() as file:
            metadata = file.schema_arrow.metadata or {}
        try:
            return class_names_in(json.loads(metadata[b"huggingface"])["info"]["features"][name])
        except (KeyError, TypeError, ValueError):
            return None

    @override
    def _rows_of(self, names: Sequence[str]) -> Iterator[tuple[int, Mapping[str, Any]]]:
        with self._opened() as file:
            batches = file.iter_batches(ROWS_AT_ONCE, columns=list(names))
            yield from numbered_rows(row for batch in batches for row in batch.to_pylist())

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        arrow = import_extra("pyarrow", "parquet")
        try:
            with import_extra("pyarrow.parquet", "parquet").ParquetFile(cached_path(self.data)) as file:
                yield file
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"this cannot be read as Parquet: {error}", self.data) from None
