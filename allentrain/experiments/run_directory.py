"""The folder that a run writes: who may write it, and when what is in it may be replaced."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import write_atomically
from allentrain.common.logging import log_to_file
from allentrain.models.archival import CONFIG_NAME, VOCABULARY_NAME

FORMAT_VERSION = 1
LOG_NAME = "out.log"
METRICS_NAME = "metrics.json"
RECORD_NAME = "run.json"
_LOCK_NAME = ".lock"
_REPLACED_NAME = ".replaced"


class RunDirectory:
    """Until `commit`, a failure leaves the folder as it was found, even under `--force`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_committed = False

    @contextmanager
    def claimed(self, recover: bool, force: bool, inputs: Iterable[Path]) -> Iterator[None]:
        """Locks the folder, makes it ready for this run, and logs into it."""
        if recover and force:
            raise ConfigurationError("Give --recover to continue a run or --force to replace it, not both.")
        # Asked before the lock file is made, so that a folder that is not ours is left untouched.
        if self.path.is_file() or (self._contents() and not self._holds_a_run()):
            raise ConfigurationError(f"{self.path} is not empty, and is not a run directory. Choose another folder.")
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.path / _LOCK_NAME, timeout=0))
            except Timeout:
                raise ConfigurationError(f"Another process is training in {self.path}.") from None
            except OSError as error:
                raise ConfigurationError(f"{self.path} cannot be written: {error.strerror}.") from None
            if self._contents() and not recover:
                self._set_old_run_aside(force, inputs)
            if not self._contents():
                stack.callback(self._roll_back_unless_committed)
                self._write_record({})
            stack.enter_context(log_to_file(self.path / LOG_NAME))
            yield

    def _contents(self) -> list[Path]:
        return [
            path
            for path in self.path.glob("*")
            if path.name not in (_LOCK_NAME, _REPLACED_NAME, f".{RECORD_NAME}.partial")
        ]

    def _holds_a_run(self) -> bool:
        if all((self.path / name).exists() for name in (CONFIG_NAME, VOCABULARY_NAME, LOG_NAME)):
            return True
        try:
            return "data_sha256" in self.record()
        except (OSError, ValueError, TypeError):
            return False

    def _set_old_run_aside(self, force: bool, inputs: Iterable[Path]) -> None:
        if not force:
            raise ConfigurationError(
                f"{self.path} already holds a run. Continue it with --recover, or replace it with --force."
            )
        for path in inputs:
            if path.resolve().is_relative_to(self.path.resolve()):
                raise ConfigurationError(
                    f"--force would delete {path}, which the config reads. Move it out of {self.path}."
                )
        aside = self.path / _REPLACED_NAME
        shutil.rmtree(aside, ignore_errors=True)
        aside.mkdir()
        # The record goes last: while it is there, the folder is still known as a run.
        for path in sorted(self._contents(), key=lambda path: path.name == RECORD_NAME):
            path.rename(aside / path.name)

    def _roll_back_unless_committed(self) -> None:
        if self._is_committed:
            return
        for path in self._contents():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        aside = self.path / _REPLACED_NAME
        if aside.exists():
            for path in aside.iterdir():
                path.rename(self.path / path.name)
            aside.rmdir()

    def commit(self, config: Params, data_digests: JsonDict) -> None:
        """Training is about to start. `config.json` is written last: once it is there, the vocabulary is whole."""
        self._is_committed = True
        self._write_record(data_digests)
        config.to_file(self.path / CONFIG_NAME)
        shutil.rmtree(self.path / _REPLACED_NAME, ignore_errors=True)
        for leftover in self.path.glob(".archive-*"):
            shutil.rmtree(leftover)

    def saved_config(self) -> Params | None:
        path = self.path / CONFIG_NAME
        return Params(json.loads(path.read_text())) if path.exists() else None

    def record(self) -> JsonDict:
        return json.loads((self.path / RECORD_NAME).read_text())

    def _write_record(self, data_digests: JsonDict) -> None:
        with write_atomically(self.path / RECORD_NAME) as temporary:
            temporary.write_text(
                json.dumps({"format_version": FORMAT_VERSION, "data_sha256": data_digests}, indent=2) + "\n"
            )
