"""Tells whether data has changed, wherever it has moved."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from allentrain.common.checks import DataError
from allentrain.common.config.credentials import without_credentials
from allentrain.common.file_utils import PathOrUrl, cached_path, file_digest, is_pipe, split_zip_member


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
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from local_files(item, download)
    elif isinstance(value, str | os.PathLike) and value:
        location = _local_location(value, download)
        matches = [location] if os.path.exists(location) else sorted(glob.glob(location))
        for path in map(Path, matches):
            # Editors and file browsers leave hidden files in a folder.
            paths = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
            yield from filter(Path.is_file, paths)


def _local_location(name: PathOrUrl, download: bool) -> str:
    location, _ = split_zip_member(name)
    if not download:
        location = location.removeprefix("file://")
    elif is_pipe(location) or location.startswith(("http://", "https://", "s3://", "gs://", "file://")):
        location = cached_path(location)
    elif "://" in location:
        with suppress(DataError):  # It may be no file, but a database that the reader knows.
            location = cached_path(location)
    return os.path.expanduser(location)
