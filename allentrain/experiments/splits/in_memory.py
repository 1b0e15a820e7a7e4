"""Saves data that Python holds as a file, so that a run can record, share and resume it as it does any other."""

import json
import shutil
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from allentrain.common import JsonDict, Params
from allentrain.common.checks import IN_MEMORY, DataError, is_in_memory
from allentrain.common.file_utils import cache_root, file_digest
from allentrain.common.files.stand_ins import TemporaryFile
from allentrain.data import DatasetReader
from allentrain.data.dataset_readers.record_reader import RolesReader
from allentrain.data.formats.opening import open_source

_DATA_KEYS = ("train_data_path", "validation_data_path", "test_data_path", "unlabelled_data_path")
_KEYS_OF_SETS = ("validation_sets", "test_sets")


def with_data_in_files(params: Params) -> Params:
    """The files are named by their content, so the same data gives the same config."""
    config = params.params
    reader = _reader_class(config)
    keys = [key for key in (*_DATA_KEYS, *_KEYS_OF_SETS) if _holds_rows(config.get(key), reader)]
    if not keys:
        return params
    return Params(config | {key: _in_files(config[key], reader, _cached) for key in keys}, params.history)


def in_temporary_files(data: Any, reader: DatasetReader) -> Any:
    return _in_files(data, type(reader), _saved) if _holds_rows(data, type(reader)) else data


def _reader_class(config: JsonDict) -> Any:
    section = config.get("dataset_reader")
    name = section.get("type") if isinstance(section, dict) else section
    return DatasetReader.by_name(name) if isinstance(name, str) and DatasetReader.is_registered(name) else None


def _holds_rows(data: Any, reader: Any) -> bool:
    if isinstance(data, dict):
        return any(_holds_rows(part, reader) for part in data.values())
    if not isinstance(data, list | tuple) or not is_in_memory(data):
        return is_in_memory(data)
    if isinstance(reader, type) and issubclass(reader, RolesReader):
        return True
    # Lists in a list may be of files, and to a user's reader a list of objects may mean anything.
    return isinstance(data[0], Mapping) and getattr(reader, "__module__", "").startswith("allentrain.")


def _in_files(data: Any, reader: Any, save: Callable[[Any], str]) -> Any:
    if isinstance(data, dict):
        return {name: _in_files(part, reader, save) for name, part in data.items()}
    return save(data) if _holds_rows(data, reader) else data


def _cached(data: Any) -> str:
    saved = _saved(data)
    folder = cache_root() / "rows"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"{file_digest(saved)}.{saved.rpartition('.')[2]}"
    if not path.exists():
        unfinished = folder / f".{uuid.uuid4().hex}.partial"  # Each of a launcher's processes saves the same data.
        shutil.move(saved, unfinished)
        unfinished.replace(path)
    return str(path)


def _saved(data: Any) -> TemporaryFile:
    source = open_source(data)
    if any(map(source.class_names, source.names())):  # JSON lines could not keep them.
        path = TemporaryFile.named("rows.parquet", IN_MEMORY)
        data.with_format(None).to_parquet(path)
        return path
    path = TemporaryFile.named("rows.jsonl", IN_MEMORY)
    with open(path, "w", encoding="ascii") as file:
        for number, row in source.rows():
            if isinstance(row, DataError):
                raise row.at(IN_MEMORY, number)
            file.write(json.dumps(row, default=str) + "\n")
    return path
