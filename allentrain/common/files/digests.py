"""Tells whether data has changed, wherever it has moved."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from allentrain.common.checks import DataError
from allentrain.common.config.credentials import without_credentials
from allentrain.common.file_utils import cached_path, file_digest, split_zip_member


def data_digest(data_path: Any) -> Any:
    """The data path with each string that names files replaced by their checksums, so that the files may move.

    What is left of the path has no credential, so the digest may be stored.
    """
    if isinstance(data_path, dict):
        return {name: _digest_under(name, value) for name, value in data_path.items()}
    return without_credentials(with_checksums(data_path))


def _digest_under(name: str, value: Any) -> Any:
    """A checksum is no credential, whatever its task is called."""
    digest = with_checksums(value)
    is_of_files = isinstance(value, str | os.PathLike) and digest != os.fspath(value)
    return without_credentials(digest, "" if is_of_files else name)


def with_checksums(data_path: Any) -> Any:
    if isinstance(data_path, dict):
        return {key: with_checksums(value) for key, value in data_path.items()}
    if isinstance(data_path, list):
        return [with_checksums(value) for value in data_path]
    if not isinstance(data_path, str | os.PathLike):
        return data_path
    member = split_zip_member(data_path)[1]
    digests = " ".join(map(file_digest, local_files(data_path))) or os.fspath(data_path)
    return digests if member is None else f"{digests}#{member}"


def local_files(value: Any, download: bool = True) -> Iterator[Path]:
    """The files that the strings in a config value name, as a file, a folder, a glob or a URL."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from local_files(item, download)
    elif isinstance(value, str | os.PathLike) and value:
        location = split_zip_member(value)[0]
        if not download:
            location = location.removeprefix("file://")
        elif location.startswith(("http://", "https://", "s3://", "gs://", "file://")):
            location = cached_path(location)
        elif "://" in location:
            with suppress(DataError):  # It may be no file, but a database that the reader knows.
                location = cached_path(location)
        location = os.path.expanduser(location)
        for path in map(Path, [location] if os.path.exists(location) else sorted(glob.glob(location))):
            # Editors and file browsers leave hidden files in a folder.
            yield from filter(Path.is_file, sorted(path.rglob("[!.]*")) if path.is_dir() else [path])
