"""The folder that a run writes: who may write it, and when what is in it may be replaced."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from allentrain.archives.file_names import CONFIG_NAME, META_NAME, RECORD_NAME, VOCABULARY_NAME
from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import read_json_object, sync
from allentrain.common.runtime.logging import log_to_file
from allentrain.experiments.runs.file_names import FOLDERS, LOG_NAME, is_own, is_run, own_files
from allentrain.experiments.runs.output_guard import is_redirected_to
from allentrain.experiments.runs.record import RunRecord
from allentrain.training.checkpoints.checkpointer import CHECKPOINTS_NAME
from allentrain.training.checkpoints.manifest import MANIFEST_NAME, move_out_unlisted

LOCK_NAME = ".lock"
# Under --force the old run is moved into the first folder, which takes the second name once it holds all of it.
_REPLACING_NAME = ".replacing"
_REPLACED_NAME = ".replaced"
_OUR_SCRATCH = (LOCK_NAME, f".{RECORD_NAME}.partial")
# What disks, file browsers and git put in a folder that its owner thinks of as empty.
_NOT_OURS = ("lost+found", ".DS_Store", ".gitkeep", ".gitignore")


class RunDirectory:
    """Until `commit`, a failure leaves the folder as it was found. Others' files always stay.

    Under `--force`, the old run is kept aside until `drop_replaced`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_committed = False

    def check_usable(self, recover: bool, force: bool, inputs: Iterable[Path]) -> None:
        """Refuses what `claimed` would refuse, and changes nothing."""
        if recover and force:
            raise ConfigurationError("Give --recover to continue a run or --force to replace it, not both.")
        if self.path.is_file():
            raise ConfigurationError(f"{self.path} is a file. Give a folder as the run directory.")
        if not self._is_empty() and not self._holds_a_run():
            raise ConfigurationError(f"{self.path} is not empty, and is not a run directory. Choose another folder.")
        if self._record_last() and not recover and not (self.path / _REPLACING_NAME).exists():
            self._check_replaceable(force, inputs)

    @contextmanager
    def claimed(self, recover: bool, force: bool, inputs: Collection[Path]) -> Iterator[None]:
        """Locks the folder, makes it ready for this run, and logs into it."""
        with ExitStack() as stack:
            if not (self.path / LOCK_NAME).exists():  # A folder that is not ours must get no lock file.
                self.check_usable(recover, force, inputs)
            self._lock(stack)
            self.check_usable(recover, force, inputs)
            # A kill may have left half a run here, which must not be recovered.
            if (self.path / _REPLACING_NAME).exists() or (self._record_last() and not recover):
                self._set_aside()
            if not self._record_last():
                stack.callback(self._roll_back_unless_committed)
                RunRecord().write(self.path)
            stack.enter_context(log_to_file(self.path / LOG_NAME))
            yield

    def _lock(self, stack: ExitStack) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(self.path / LOCK_NAME, timeout=0))
        except Timeout:
            raise ConfigurationError(
                f"Another process is training in {self.path}. Stop it first, or choose another folder."
            ) from None
        except OSError as error:
            raise ConfigurationError(f"{self.path} cannot be written: {error.strerror}.") from None

    def _is_empty(self) -> bool:
        others = [path for path in self.path.glob("*") if path.name not in (*_OUR_SCRATCH, *_NOT_OURS)]
        return all(is_redirected_to(path) and not is_own(self.path, path) for path in others)

    def _record_last(self) -> list[Path]:
        """The run's files, in an order to take them away in: the lists by which they are known come last."""
        files = [path for path in own_files(self.path) if path.name not in _OUR_SCRATCH]
        return sorted(files, key=lambda path: (path.name == RECORD_NAME, path.name == META_NAME))

    def _holds_a_run(self) -> bool:
        if any((self.path / name).exists() for name in (_REPLACING_NAME, _REPLACED_NAME)):
            return True
        if is_run(self.path) and (self.path / LOG_NAME).exists():
            return True
        try:
            return "data_sha256" in read_json_object(self.path / RECORD_NAME)
        except DataError:
            return False

    def _check_replaceable(self, force: bool, inputs: Iterable[Path]) -> None:
        if not force:
            raise ConfigurationError(
                f"{self.path} already holds a run. Continue it with --recover, or replace it with --force."
            )
        run = self.path.resolve()
        folders = [run, *(run / name for name in FOLDERS)]
        for path in inputs:
            if path.resolve() in folders or is_own(run, path.resolve()):
                raise ConfigurationError(
                    f"--force would delete {path}, which the config reads. Copy it out of {self.path}."
                )

    def _set_aside(self) -> None:
        shutil.rmtree(self.path / _REPLACED_NAME, ignore_errors=True)
        for checkpoint in (self.path / CHECKPOINTS_NAME).glob("step_*"):
            if is_own(self.path, checkpoint) and not checkpoint.is_symlink() and (checkpoint / MANIFEST_NAME).exists():
                move_out_unlisted(checkpoint)
        aside = self.path / _REPLACING_NAME
        aside.mkdir(exist_ok=True)
        _move(self._record_last(), self.path, aside)
        self._remove_empty_folders()
        aside.rename(self.path / _REPLACED_NAME)

    def _roll_back_unless_committed(self) -> None:
        if self._is_committed:
            return
        for path in self._record_last():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        self._remove_empty_folders()
        if (self.path / _REPLACED_NAME).exists():
            aside = (self.path / _REPLACED_NAME).rename(self.path / _REPLACING_NAME)
            _move(sorted(own_files(aside), key=lambda path: path.name != RECORD_NAME), aside, self.path)
            shutil.rmtree(aside)

    def _remove_empty_folders(self) -> None:
        for name in sorted(FOLDERS, reverse=True):
            with suppress(OSError):
                (self.path / name).rmdir()

    def commit(self, config: Params, record: RunRecord) -> None:
        """Training is about to start. `config.json` is written last: once it is there, the vocabulary is whole."""
        for path in (*(self.path / VOCABULARY_NAME).rglob("*"), self.path / VOCABULARY_NAME):
            sync(path)
        record.write(self.path)
        config.to_file(self.path / CONFIG_NAME)
        sync(self.path)
        self._is_committed = True
        for leftover in self.path.glob(".archive-*"):
            shutil.rmtree(leftover)

    def is_replacing(self) -> bool:
        return (self.path / _REPLACED_NAME).exists()

    def drop_replaced(self) -> None:
        """The new run has shown that it works."""
        shutil.rmtree(self.path / _REPLACED_NAME, ignore_errors=True)

    def prefer_replaced(self) -> None:
        """The new run has failed. If the old one is still here, it comes back."""
        if self.is_replacing():
            self._is_committed = False

    def saved(self) -> "SavedRun | None":
        """The run that is here to be continued, if there is one."""
        if not (self.path / CONFIG_NAME).exists() or (self.path / _REPLACING_NAME).exists():
            return None
        if not (self.path / RECORD_NAME).exists():
            raise DataError(f"this run has no {RECORD_NAME}, so it is not one that allentrain can continue.", self.path)
        return SavedRun(self.path, Params(read_json_object(self.path / CONFIG_NAME)), RunRecord.read(self.path))


class SavedRun(NamedTuple):
    path: Path
    config: Params
    record: RunRecord


def _move(paths: Iterable[Path], source: Path, target: Path) -> None:
    for path in paths:
        place = target / path.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, place)  # Not a rename: `checkpoints` may be a link to another disk.
