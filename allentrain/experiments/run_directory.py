"""The folder that a run writes: who may write it, and when what is in it may be replaced."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import read_json_object, sync, write_atomically
from allentrain.common.logging import log_to_file
from allentrain.models.archival import CONFIG_NAME, VOCABULARY_NAME

FORMAT_VERSION = 1
LOG_NAME = "out.log"
METRICS_NAME = "metrics.json"
RECORD_NAME = "run.json"
LOCK_NAME = ".lock"
# Under --force the old run is moved into the first folder, which takes the second name once it holds all of it.
_REPLACING_NAME = ".replacing"
_REPLACED_NAME = ".replaced"
_OUR_SCRATCH = (LOCK_NAME, _REPLACING_NAME, _REPLACED_NAME, f".{RECORD_NAME}.partial")
# What disks, file browsers and git put in a folder that its owner thinks of as empty.
_NOT_OURS = ("lost+found", ".DS_Store", ".gitkeep", ".gitignore")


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
        if self.path.is_file():
            raise ConfigurationError(f"{self.path} is a file. Give a folder as the run directory.")
        if self._contents() and not self._holds_a_run():
            raise ConfigurationError(f"{self.path} is not empty, and is not a run directory. Choose another folder.")
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.path / LOCK_NAME, timeout=0))
            except Timeout:
                raise ConfigurationError(
                    f"Another process is training in {self.path}. Stop it first, or choose another folder."
                ) from None
            except OSError as error:
                raise ConfigurationError(f"{self.path} cannot be written: {error.strerror}.") from None
            if (self.path / _REPLACING_NAME).exists():  # A kill left half a run here, which must not be recovered.
                self._set_aside()
            if self._contents() and not recover:
                self._check_replaceable(force, inputs)
                self._set_aside()
            if not self._contents():
                stack.callback(self._roll_back_unless_committed)
                self._write_record({}, [])
            stack.enter_context(log_to_file(self.path / LOG_NAME))
            yield

    def _contents(self) -> list[Path]:
        return [path for path in self.path.glob("*") if path.name not in (*_OUR_SCRATCH, *_NOT_OURS)]

    def _record_last(self) -> list[Path]:
        """The contents, in an order to take them away in: while the record is there, the folder is known as a run."""
        return sorted(self._contents(), key=lambda path: path.name == RECORD_NAME)

    def _holds_a_run(self) -> bool:
        if all((self.path / name).exists() for name in (CONFIG_NAME, VOCABULARY_NAME, LOG_NAME)):
            return True
        try:
            return "data_sha256" in self.record()
        except DataError:
            return False

    def _check_replaceable(self, force: bool, inputs: Iterable[Path]) -> None:
        if not force:
            raise ConfigurationError(
                f"{self.path} already holds a run. Continue it with --recover, or replace it with --force."
            )
        for path in inputs:
            if path.resolve().is_relative_to(self.path.resolve()):
                raise ConfigurationError(
                    f"--force would delete {path}, which the config reads. Move it out of {self.path}."
                )

    def _set_aside(self) -> None:
        shutil.rmtree(self.path / _REPLACED_NAME, ignore_errors=True)
        aside = self.path / _REPLACING_NAME
        aside.mkdir(exist_ok=True)
        for path in self._record_last():
            path.rename(aside / path.name)
        aside.rename(self.path / _REPLACED_NAME)

    def _roll_back_unless_committed(self) -> None:
        if self._is_committed:
            return
        for path in self._record_last():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if (self.path / _REPLACED_NAME).exists():
            aside = (self.path / _REPLACED_NAME).rename(self.path / _REPLACING_NAME)
            for path in sorted(aside.iterdir(), key=lambda path: path.name != RECORD_NAME):
                path.rename(self.path / path.name)
            aside.rmdir()

    def commit(self, config: Params, data_digests: JsonDict, provenance: JsonDict) -> None:
        """Training is about to start. `config.json` is written last: once it is there, the vocabulary is whole."""
        for path in (*(self.path / VOCABULARY_NAME).rglob("*"), self.path / VOCABULARY_NAME):
            sync(path)
        starts = self.record().get("starts", [])
        self._write_record(data_digests, starts if provenance in starts[-1:] else [*starts, provenance])
        config.to_file(self.path / CONFIG_NAME)
        sync(self.path)
        self._is_committed = True
        shutil.rmtree(self.path / _REPLACED_NAME, ignore_errors=True)
        for leftover in self.path.glob(".archive-*"):
            shutil.rmtree(leftover)

    def saved_config(self) -> Params | None:
        """The config of the run that is here to be continued, if there is one."""
        if not (self.path / CONFIG_NAME).exists():
            return None
        if not (self.path / RECORD_NAME).exists():
            raise DataError(f"this run has no {RECORD_NAME}, so it is not one that allentrain can continue.", self.path)
        if self.record()["format_version"] > FORMAT_VERSION:
            raise DataError("this run was written by a newer allentrain. Upgrade to continue it.", self.path)
        return Params(read_json_object(self.path / CONFIG_NAME))

    def record(self) -> JsonDict:
        return read_json_object(self.path / RECORD_NAME)

    def _write_record(self, data_digests: JsonDict, starts: list[JsonDict]) -> None:
        with write_atomically(self.path / RECORD_NAME) as temporary:
            temporary.write_text(
                json.dumps({"format_version": FORMAT_VERSION, "data_sha256": data_digests, "starts": starts}, indent=2)
                + "\n"
            )
