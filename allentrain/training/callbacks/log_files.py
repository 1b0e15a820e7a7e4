"""Logs in the run directory, which a resume cuts back to where they stood at its checkpoint."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, override

from allentrain.common.file_utils import sync
from allentrain.training.callbacks.log_writer import LogWriterCallback

logger = logging.getLogger(__name__)

LOG_FOLDER_NAME = "log"


class FileLogWriter(LogWriterCallback):
    """Each checkpoint holds the sizes of its files. What came later is dropped, as those steps will be run again."""

    pattern: ClassVar[str]
    """A glob, inside `log/`, that matches this log's files and no one else's."""

    def __init__(self, serialization_dir: str | None = None, **kwargs: Any) -> None:
        super().__init__(serialization_dir, **kwargs)
        self.sizes: dict[str, int] = {}
        self._is_restored = False
        self._has_warned = False
        self._unsynced: set[str] = set()

    @override
    def open(self, run_directory: Path) -> None:
        self.folder = run_directory / LOG_FOLDER_NAME
        if self.trainer.progress.step and not self._is_restored:
            # The checkpoint was made without this callback. Files from before that are not ours to delete.
            self.sizes = {name: self.whole_size(path) for name, path in self._files().items()}
        self._cut_back()

    def whole_size(self, path: Path) -> int:
        """How much of a file that a kill may have torn can be appended to."""
        return path.stat().st_size

    def append(self, name: str, record: bytes) -> None:
        """Writes all of the record or none. A log that cannot be written is no reason to lose the training."""
        path = self.folder / name
        size = self.sizes.get(name, 0)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(record)
                end = file.tell()
            self.sizes[name] = end
            self._unsynced.add(name)
        except OSError as error:
            with suppress(OSError):
                os.truncate(path, size)
            self._warn(path, error)

    def _warn(self, path: Path, error: OSError) -> None:
        if not self._has_warned:
            logger.warning("%s could not be written: %s. Training goes on, with a gap in that log.", path, error)
        self._has_warned = True

    def _files(self) -> dict[str, Path]:
        return {path.relative_to(self.folder).as_posix(): path for path in self.folder.glob(self.pattern)}

    def _cut_back(self) -> None:
        wanted = self.sizes
        self.sizes = {}
        for name, path in self._files().items():
            if name not in wanted:
                path.unlink()
                continue
            is_complete = wanted[name] <= path.stat().st_size
            self.sizes[name] = wanted[name] if is_complete else self.whole_size(path)
            os.truncate(path, self.sizes[name])

    @override
    def state_dict(self) -> dict[str, Any]:
        while self._unsynced:  # What a checkpoint counts as written must outlast a power cut.
            path = self.folder / self._unsynced.pop()
            try:
                sync(path)
            except OSError as error:
                self._warn(path, error)
        return super().state_dict() | {"sizes": dict(self.sizes)}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.sizes = dict(state_dict["sizes"])
        self._is_restored = True
        self._unsynced.clear()
        if self._is_open:  # A signal has cut a validation short, and it will be run again.
            self._cut_back()
