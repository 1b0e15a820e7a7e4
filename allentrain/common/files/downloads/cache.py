"""Decides when a source is asked, and when the cached copy may stand in for it."""

import logging
import os
from pathlib import Path

from allentrain.common.checks import DataError
from allentrain.common.config.credentials import has_lost_credential, redact, remember
from allentrain.common.file_utils import COMMAND_VARIABLE
from allentrain.common.files.downloads.entry import Entry, OutOfReach

logger = logging.getLogger(__name__)


def download(url: str, cache: Path) -> Path:
    """A local copy of what the URL holds now or, if its source is out of reach, of what it held last."""
    from filelock import FileLock

    if has_lost_credential(url):
        raise DataError(
            "this URL was saved without its credential. Give it whole: in the config or an override, "
            "or to `report` with --data.",
            url,
        )
    remember(url)
    entry = Entry(url, cache)
    command = os.environ.get(COMMAND_VARIABLE)
    entry.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.folder / "lock"):
        entry.load()
        if command and (pinned := entry.pinned(command)):
            return pinned
        copy = _current_copy(url, entry, cache)
        if command:
            entry.pin(command, copy)
        return copy


def _current_copy(url: str, entry: Entry, cache: Path) -> Path:
    try:
        _refresh(url, entry, cache)
    except OutOfReach as error:
        if entry.latest() is None:
            raise DataError(f"could not be downloaded: {error}", url) from None
        logger.warning("%s", redact(f"{url} is out of reach, so the cached copy is used: {error}"))
    except DataError as error:
        raise error.at(url) from None
    except Exception as error:  # Each of fsspec's back ends raises its own classes.
        raise DataError(f"could not be downloaded: {error.__cause__ or error!r}", url) from None
    copy = entry.latest()
    assert copy is not None
    return copy


def _refresh(url: str, entry: Entry, cache: Path) -> None:
    from allentrain.common.files.downloads import file_systems, http

    if http.is_http(url):
        http.refresh(url, entry)
        return
    # In a chain such as zip://data.csv::https://host/all.zip, the last link is the source.
    outer, separator, source = url.rpartition("::")
    if separator and http.is_http(source):
        url = f"{outer}::file://{download(source, cache).resolve()}"
    file_systems.refresh(url, entry)
