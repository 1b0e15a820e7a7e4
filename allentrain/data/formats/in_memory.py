"""Rows that Python holds: mappings, tuples, a DataFrame or a `datasets.Dataset`. Their libraries are not imported."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, override

from allentrain.common.checks import DataError, place_of
from allentrain.data.formats.records import ID_KEY, Records
from allentrain.data.formats.source import Column, Source, fold, numbered_rows, wanted_of

_ROWS_AT_ONCE = 4096


class TypedColumns(Source):
    """A table whose columns are known before its rows, and can be read apart."""

    def _rows_of(self, names: Sequence[str]) -> Iterable[tuple[int, Mapping[str, Any]]]:
        raise NotImplementedError

    @override
    def rows(self) -> Iterable[tuple[int, Mapping[str, Any]]]:
        return self._rows_of(self.names())

    @override
    def records(self, columns: Sequence[Column], for_prediction: bool = False) -> Records:
        names = self.names()
        try:
            keys = [(column, self._key_of(column, names)) for column in wanted_of(columns, for_prediction)]
        except DataError as error:
            raise error.at(place_of(self.data)) from None
        found = [column._replace(key=key) for column, key in keys if key is not None]
        self._id_name = next((name for name in names if for_prediction and fold(name) == ID_KEY), None)
        needed = {self._id_name, *(column.key for column in found)}
        return self._picked(self._rows_of([name for name in names if name in needed]), found, for_prediction)

    @override
    def _id_in(self, row: Mapping[Any, Any]) -> Any:
        return plain_id(row.get(self._id_name))


class DataFrame(TypedColumns):
    """That of pandas."""

    format = "rows"

    @override
    def names(self) -> list[str]:
        return list(map(str, self.data.columns))

    @override
    def _rows_of(self, names: Sequence[str]) -> Iterable[tuple[int, Mapping[str, Any]]]:
        all_names = self.names()
        for name in names:
            if all_names.count(name) > 1:
                raise DataError(f"there is more than one column named {name!r}.", place_of(self.data))
        frame = self.data.iloc[:, [all_names.index(name) for name in names]]
        rows = (row for start in range(0, len(frame), _ROWS_AT_ONCE) for row in _with_none_for_missing(frame, start))
        return numbered_rows(dict(zip(names, map(plain, row), strict=True)) for row in rows)


def _with_none_for_missing(frame: Any, start: int) -> Iterator[tuple[Any, ...]]:
    part = frame.iloc[start : start + _ROWS_AT_ONCE].astype(object)
    return iter(part.where(part.notna(), None).itertuples(index=False, name=None))


class Dataset(TypedColumns):
    """That of the `datasets` library, streamed or not."""

    format = "rows"

    @override
    def names(self) -> list[str]:
        return list(self.data.features)

    @override
    def class_names(self, name: str | int) -> list[str] | None:
        return class_names_in(self.data.features.to_dict().get(name))

    @override
    def _rows_of(self, names: Sequence[str]) -> Iterable[tuple[int, Mapping[str, Any]]]:
        batches = self.data.with_format(None).select_columns(list(names)).iter(_ROWS_AT_ONCE)
        rows = (row for batch in batches for row in zip(*(batch[name] for name in names), strict=True))
        return numbered_rows(dict(zip(names, row, strict=True)) for row in rows)


class Rows(Source):
    """Each is a mapping, a tuple or list whose columns go by number, or a text."""

    format = "rows"

    @override
    def rows(self) -> Iterable[tuple[int, Mapping[Any, Any] | DataError]]:
        first = next(iter(self.data), None)
        if isinstance(first, str | os.PathLike) and os.path.isfile(first):
            raise DataError("this reader takes one file. For several, put it in the `sharded` reader.", self.data)
        return numbered_rows(map(_as_mapping, self.data))

    @override
    def _id_in(self, row: Mapping[Any, Any]) -> Any:
        return plain_id(row.get(ID_KEY))


def _as_mapping(row: Any) -> Mapping[str, Any] | DataError:
    if hasattr(row, "_asdict"):
        row = row._asdict()
    if isinstance(row, str):
        return {"text": row}
    if isinstance(row, list | tuple):
        row = dict(enumerate(row))
    if not isinstance(row, Mapping):
        return DataError(f"a row must be a dict, a tuple or a text, not {row!r:.40}.")
    return {str(name): plain(value) for name, value in row.items()}


def source_class_of(data: Any) -> type[Source]:
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return DataFrame
    if getattr(data, "features", None) is not None and hasattr(data, "select_columns"):
        return Dataset
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        return Rows
    remedy = f" Give one of its parts: {', '.join(map(str, data))}." if isinstance(data, Mapping) else ""
    raise DataError(f"the data must be a file, rows, a DataFrame or a Dataset, not a {type(data).__name__}.{remedy}")


def plain(value: Any) -> Any:
    """As JSON would have it, with no arrays and no NaN."""
    if type(value) is str:
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value


def plain_id(value: Any) -> Any:
    """JSON has no dates, decimals or bytes."""
    if isinstance(value, bytes):
        return value.hex()
    return value if value is None or isinstance(value, str | int | float) else str(value)


def class_names_in(feature: Any) -> list[str] | None:
    """Of a `ClassLabel`, or a list of them, as the `datasets` library writes those in JSON."""
    if isinstance(feature, list) and len(feature) == 1:
        return class_names_in(feature[0])
    if not isinstance(feature, dict):
        return None
    if feature.get("_type") == "ClassLabel":
        return list(map(str, feature["names"]))
    return class_names_in(feature.get("feature"))
