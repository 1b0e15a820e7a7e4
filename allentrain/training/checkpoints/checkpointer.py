"""Writes, verifies and prunes checkpoints. It holds no training state of its own."""

import logging
import os
import re
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError

from allentrain import distributed
from allentrain.common import Registrable
from allentrain.common.checks import AllentrainError, check_positive
from allentrain.common.file_utils import sync
from allentrain.training.checkpoints.manifest import (
    MANIFEST_NAME,
    find_damage,
    move_out_unlisted,
    write_manifest,
)
from allentrain.training.checkpoints.state_files import read_state
from allentrain.training.loop.progress import Progress, check_not_negative

logger = logging.getLogger(__name__)

CHECKPOINTS_NAME = "checkpoints"
_NAME = re.compile(r"step_\d+")
_UNFINISHED_NAME = re.compile(r"(step_\d+|removed)\.partial")
_REPLACED_NAME = re.compile(r"step_\d+\.replaced")


class _Checkpoint(NamedTuple):
    step: int
    path: Path


class CheckpointError(AllentrainError):
    """A checkpoint could not be written. The earlier ones are untouched."""


class Checkpointer(Registrable):
    """Keeps `checkpoints/step_N/` folders, each of which is enough to go on from.

    The last step is always saved, and the latest checkpoint and the best always stay.

    Args:
        save_completed_epochs: Save at the end of each epoch.
        save_every_num_seconds: Also save at the first step that is this much training time after the last save.
        save_every_num_batches: Also save whenever the number of steps is a multiple of this.
        keep_most_recent_by_count: Keep this many of the newest checkpoints. If both `keep_` keys are null, all stay.
        keep_most_recent_by_age: Also keep the checkpoints that are younger than this many seconds.
    """

    default_implementation = "default"
    closed_methods = dict.fromkeys(
        ["maybe_save_checkpoint", "save_checkpoint", "load_checkpoint"], "Override is_due, or save."
    )

    def __init__(
        self,
        serialization_dir: str | os.PathLike[str],
        save_completed_epochs: bool = True,
        save_every_num_seconds: float | None = None,
        save_every_num_batches: int | None = None,
        keep_most_recent_by_count: int | None = 2,
        keep_most_recent_by_age: float | None = None,
    ) -> None:
        check_positive(save_every_num_seconds=save_every_num_seconds, save_every_num_batches=save_every_num_batches)
        check_not_negative(
            keep_most_recent_by_count=keep_most_recent_by_count, keep_most_recent_by_age=keep_most_recent_by_age
        )
        self.folder = Path(serialization_dir) / CHECKPOINTS_NAME
        self.save_completed_epochs = save_completed_epochs
        self.save_every_num_seconds = save_every_num_seconds
        self.save_every_num_batches = save_every_num_batches
        self.keep_most_recent_by_count = keep_most_recent_by_count
        self.keep_most_recent_by_age = keep_most_recent_by_age

    def is_due(self, progress: Progress) -> bool:
        """Whether a save by step or by time is due. The loop itself saves at the end of an epoch."""
        steps = self.save_every_num_batches
        seconds = self.save_every_num_seconds
        by_step = steps is not None and progress.step % steps == 0
        by_time = seconds is not None and progress.seconds - progress.saved_seconds >= seconds
        return progress.step != progress.saved_step and (by_step or by_time)

    def maybe_save_checkpoint(
        self, trainer: Any, num_epochs_completed: int, num_batches_in_epoch_completed: int
    ) -> bool:
        """Asks for a save if one is due at the trainer's own position."""
        is_due = self.is_due(trainer.progress)
        if is_due:
            self.save_checkpoint(trainer)
        return is_due

    def save_checkpoint(self, trainer: Any) -> None:
        """The trainer saves at its next step boundary."""
        trainer.request("save")

    def load_checkpoint(self) -> dict[str, Any] | None:
        """The latest one's `weights`, `optimizations` and other `parts`."""
        folder = self.find_latest_checkpoint()
        return None if folder is None else read_state(folder)

    def save(self, step: int, best_step: int | None, write: Callable[[Path], None]) -> None:
        """Every process's `write` fills a folder beside the target, which is synced and then renamed."""
        partial = self.folder / f"step_{step}.partial"
        try:
            distributed.on_primary(lambda: self._make_empty(partial))
            write(partial)
            distributed.all_sum([0])  # Waits until every process has written.
            distributed.on_primary(lambda: self._commit(partial, step, best_step))
        except (OSError, RuntimeError, SafetensorError) as error:
            shutil.rmtree(partial, ignore_errors=True)  # On a full disk, this makes room for the log.
            # torch reports a failed write as its own confusion, with the real cause behind it.
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise CheckpointError(
                f"The checkpoint of step {step} could not be written to {self.folder}: {cause}\n"
                "The earlier checkpoints are whole. Remove the cause, and continue with --recover."
            ) from error

    def find_latest_checkpoint(self) -> Path | None:
        """The newest checkpoint that is whole. Newer ones are renamed to `.damaged`."""
        return distributed.on_primary(self._find_latest)

    def _find_latest(self) -> Path | None:
        self._tidy()
        for _, path in self._newest_first():
            damage = find_damage(path)
            if damage is None:
                return path
            aside = path.with_suffix(".damaged")
            logger.warning("Passing over the damaged checkpoint %s: %s. It is now %s.", path, damage, aside.name)
            if aside.exists():
                self._remove(aside)
            path.rename(aside)
        if any(self.folder.glob("*.damaged")):
            logger.warning("No checkpoint is whole, so training starts from the beginning.")
        return None

    def _named_like(self, pattern: re.Pattern[str]) -> list[Path]:
        return [path for path in self.folder.glob("*") if pattern.fullmatch(path.name) and path.is_dir()]

    def _newest_first(self) -> list[_Checkpoint]:
        checkpoints = [_Checkpoint(int(path.name.removeprefix("step_")), path) for path in self._named_like(_NAME)]
        return sorted(checkpoints, reverse=True)

    def _tidy(self) -> None:
        """Clears up after a save that was cut short."""
        for leftover in self._named_like(_UNFINISHED_NAME):
            shutil.rmtree(leftover)
        for old in self._named_like(_REPLACED_NAME):
            if old.with_suffix("").exists():
                self._remove(old)
            else:
                old.rename(old.with_suffix(""))

    def _make_empty(self, partial: Path) -> None:
        self._tidy()
        partial.mkdir(parents=True)

    def _commit(self, partial: Path, step: int, best_step: int | None) -> None:
        with ThreadPoolExecutor() as threads:  # The disk works while the checksums are taken.
            syncs = threads.map(sync, list(partial.rglob("*")))
            write_manifest(partial, step)
            list(syncs)
        sync(partial / MANIFEST_NAME)
        sync(partial)
        target = partial.with_suffix("")
        if target.exists():  # A folder cannot replace another in one step, so the old one is kept meanwhile.
            target.rename(target.with_suffix(".replaced"))
        partial.rename(target)
        sync(self.folder)
        self._tidy()
        self._prune(step, best_step)

    def _prune(self, latest_step: int, best_step: int | None) -> None:
        most = self.keep_most_recent_by_count
        oldest = self.keep_most_recent_by_age
        if most is None and oldest is None:
            return
        for position, (step, path) in enumerate(self._newest_first()):
            is_recent = most is not None and position < most
            is_young = oldest is not None and time.time() - path.stat().st_mtime < oldest
            if not (is_recent or is_young or step in (latest_step, best_step)):
                self._remove(path)

    def _remove(self, checkpoint: Path) -> None:
        if checkpoint.is_symlink():  # The user has moved it, and what is there is theirs.
            checkpoint.unlink()
            return
        move_out_unlisted(checkpoint)
        # Renamed first, so that a kill cannot leave half a checkpoint under a valid name.
        shutil.rmtree(checkpoint.rename(self.folder / "removed.partial"))


Checkpointer.register("default")(Checkpointer)
