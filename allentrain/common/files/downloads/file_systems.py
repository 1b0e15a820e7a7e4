"""Copies from whatever else fsspec reads: file://, s3://, gs://, ftp://."""

import errno
import hashlib
import re
import shutil
import socket
from typing import Any

import fsspec

from allentrain.common.files.downloads.entry import Entry, OutOfReach, Version

# Each back end has its own names for the time of the last write and for the checksum.
_SHOWS_A_CHANGE = re.compile(r"mtime|modif|created|updated|generation|etag|md5|crc|sha|hex|blob_id", re.IGNORECASE)


def refresh(url: str, entry: Entry) -> None:
    try:
        # A file system that fsspec has kept answers from its old listings.
        file_system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)
        version = _version(file_system.info(path))
        if version and version == entry.record.version:
            return
        with file_system.open(path, "rb") as source:
            entry.begin(version)
            with entry.partial.open("wb") as copy:
                shutil.copyfileobj(source, copy)
    except Exception as error:
        if _is_network_failure(error):
            raise OutOfReach(repr(error)) from None
        raise
    entry.finish()


def _version(info: dict[str, Any]) -> Version:
    stamps = sorted((key, str(value)) for key, value in info.items() if value and _SHOWS_A_CHANGE.search(key))
    if all(key == "created" for key, _ in stamps):  # That alone may outlast a write.
        return {}
    return {"size": info.get("size"), "stamps": hashlib.sha256(repr(stamps).encode()).hexdigest()}


def _is_network_failure(error: BaseException | None) -> bool:
    if error is None or isinstance(error, FileNotFoundError | PermissionError):
        return False
    if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        return True
    if isinstance(error, OSError) and error.errno in (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH):
        return True
    return _is_network_failure(error.__cause__ or error.__context__)
