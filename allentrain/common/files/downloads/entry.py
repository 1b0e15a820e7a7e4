"""What the cache holds of one URL. Nothing in it spells the URL, which may have a credential."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from allentrain.common.checks import DataError
from allentrain.common.file_utils import file_digest, read_json_object, sync, write_atomically

FORMAT_VERSION = 1
# How long a command may go on reading a version that the source has replaced.
PIN_SECONDS = 14 * 24 * 3600

Version = dict[str, Any]
"""What a source says of its content. It is empty if that is too little to notice a change by."""


class OutOfReach(Exception):
    """The source gave no answer, or asked to be tried later. That it refuses, or has no such file, is an answer."""


@dataclass
class Record:
    """`pins` has, for each recent command, the name of the copy that it reads and the time when it began to."""

    format_version: int = FORMAT_VERSION
    name: str | None = None
    version: Version = field(default_factory=dict)
    partial_version: Version = field(default_factory=dict)
    pins: dict[str, dict[str, Any]] = field(default_factory=dict)


class Entry:
    """Each content has a file of its own, so a download never changes what another command is reading."""

    def __init__(self, url: str, cache: Path) -> None:
        key = hashlib.sha256(url.encode(errors="surrogateescape")).hexdigest()
        # The suffix is kept because it says how the file is compressed.
        self.suffix = PurePosixPath(urlsplit(url).path).suffix
        self.folder = cache / "downloads" / key
        self.partial = self.folder / "partial"
        self.record = Record()
        self._record_file = self.folder / "record.json"
        self._unversioned = cache / f"{key}{self.suffix}"  # Where a cache from before records has its copy.

    def load(self) -> None:
        with suppress(DataError, TypeError):  # A lost record costs only a download.
            self.record = Record(**read_json_object(self._record_file))
        if self._copy(self.record.name) is None:
            self.record.version = {}

    def latest(self) -> Path | None:
        """The last copy, unless the source is known to have changed since."""
        if self.record.name is not None:
            return self._copy(self.record.name)
        # An empty one is what a server gave while it was still preparing the file.
        return self._unversioned if self._unversioned.is_file() and self._unversioned.stat().st_size else None

    def pinned(self, command: str) -> Path | None:
        if command not in self.record.pins:
            return None
        name = self.record.pins[command]["name"]
        return self.latest() if name == self._unversioned.name else self._copy(name)

    def pin(self, command: str, copy: Path) -> None:
        self.record.pins[command] = {"name": copy.name, "time": time.time()}
        self._save()

    def begin(self, version: Version) -> None:
        """`partial` is about to be filled with this version."""
        self.partial.write_bytes(b"")
        self.record.partial_version = version
        if version and self.record.version:
            self.record.name, self.record.version = "", {}
        self._save()

    def finish(self) -> None:
        """`partial` is whole, and becomes the latest copy."""
        name = f"copy-{file_digest(self.partial)[:32]}{self.suffix}"
        sync(self.partial)
        self.partial.replace(self.folder / name)
        pins = {command: pin for command, pin in self.record.pins.items() if time.time() - pin["time"] < PIN_SECONDS}
        self.record = Record(name=name, version=self.record.partial_version, pins=pins)
        self._save()
        in_use = {name, *(pin["name"] for pin in pins.values())}
        for copy in self.folder.glob("copy-*"):
            if copy.name not in in_use:
                copy.unlink()

    def _copy(self, name: str | None) -> Path | None:
        return self.folder / name if name and (self.folder / name).is_file() else None

    def _save(self) -> None:
        with write_atomically(self._record_file) as temporary:
            temporary.write_text(json.dumps(asdict(self.record)))
