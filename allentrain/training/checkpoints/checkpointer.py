"""Writes, verifies and prunes checkpoints. It holds no training state of its own."""

import json
import logging
import os
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from allentrain import distributed
from allentrain.common import Registrable
from allentrain.common.checks import AllentrainError, DataError, check_positive
from allentrain.common.file_utils import file_digest, sync
from allentrain.training.checkpoints.state_files import read_state
from allentrain.training.loop.progress import Progress, check_not_negative

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
CHECKPOINTS_NAME = "checkpoints"
MANIFEST_NAME = "manifest.json"
_NAME = re.compile(r"step_(\d+)")


class CheckpointError(AllentrainError):
    """A checkpoint could not be written. The earlier ones are untouched."""


class Checkpointer(Registrable):
    """Keeps `checkpoints/step_N/` folders, each of which is enough to go on from.

    A checkpoint stays if it is among the last `keep_most_recent_by_count`, or younger than `keep_most_recent_by_age`
    seconds. With both null, all stay. The latest and the best always do.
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
        steps, seconds = self.save_every_num_batches, self.save_every_num_seconds
        by_step = steps is not None and progress.step % steps == 0
        by_time = seconds is not None and progress.seconds - progress.saved_seconds >= seconds
        return progress.step != progress.saved_step and (by_step or by_time)

    def maybe_save_checkpoint(
        self, trainer: Any, num_epochs_completed: int, num_batches_in_epoch_completed: int
    ) -> bool:
        """Asks for a save if one is due at the trainer's own position."""
        if is_due := self.is_due(trainer.progress):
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
            damage = _find_damage(path)
            if damage is None:
                return path
            aside = path.with_suffix(".damaged")
            logger.warning("Passing over the damaged checkpoint %s: %s. It is now %s.", path, damage, aside.name)
            shutil.rmtree(aside, ignore_errors=True)
            path.rename(aside)
        if any(self.folder.glob("*.damaged")):
            logger.warning("No checkpoint is whole, so training starts from the beginning.")
        return None

    def _newest_first(self) -> list[tuple[int, Path]]:
        matches = [(_NAME.fullmatch(path.name), path) for path in self.folder.glob("step_*")]
        return sorted(((int(match[1]), path) for match, path in matches if match), reverse=True)

    def _tidy(self) -> None:
        """Clears up after a save that was cut short."""
        for leftover in list(self.folder.glob("*.partial")):
            shutil.rmtree(leftover)
        for old in list(self.folder.glob("step_*.replaced")):
            if old.with_suffix("").exists():
                self._remove(old)
            else:
                old.rename(old.with_suffix(""))

    def _make_empty(self, partial: Path) -> None:
        self._tidy()
        partial.mkdir(parents=True)

    def _commit(self, partial: Path, step: int, best_step: int | None) -> None:
        files = {path.relative_to(partial).as_posix(): path for path in sorted(partial.rglob("*")) if path.is_file()}
        manifest = {
            "format_version": FORMAT_VERSION,
            "step": step,
            "sha256": {name: file_digest(path) for name, path in files.items()},
        }
        (partial / MANIFEST_NAME).write_text(json.dumps(manifest, indent=2) + "\n")
        for path in (*partial.rglob("*"), partial):
            sync(path)
        target = partial.with_suffix("")
        if target.exists():  # A folder cannot replace another in one step, so the old one is kept meanwhile.
            target.rename(target.with_suffix(".replaced"))
        partial.rename(target)
        sync(self.folder)
        self._tidy()
        self._prune(step, best_step)

    def _prune(self, latest_step: int, best_step: int | None) -> None:
        count, age = self.keep_most_recent_by_count, self.keep_most_recent_by_age
        for position, (step, path) in enumerate(self._newest_first()):
            is_recent = count is not None and position < count
            is_young = age is not None and time.time() - path.stat().st_mtime < age
            if not (is_recent or is_young or step in (latest_step, best_step) or (count is None and age is None)):
                self._remove(path)

    def _remove(self, path: Path) -> None:
        # Renamed first, so that a kill cannot leave half a checkpoint under a valid name.
        shutil.rmtree(path.rename(self.folder / "removed.partial"))


Checkpointer.register("default")(Checkpointer)


def _find_damage(path: Path) -> str | None:
    try:
        manifest = json.loads((path / MANIFEST_NAME).read_text())
        if manifest["format_version"] > FORMAT_VERSION:
            raise DataError("this checkpoint was written by a newer allentrain. Upgrade to continue from it.", path)
        if not manifest["sha256"]:
            return f"{MANIFEST_NAME} lists no files"
        for name, digest in dict(manifest["sha256"]).items():
            if file_digest(path / name) != digest:
                return f"{name} is cut short or changed, as its checksum is wrong"
    except FileNotFoundError as error:
        return f"{Path(error.filename).name} is missing"
    except (ValueError, KeyError, TypeError):
        return f"{MANIFEST_NAME} is cut short or changed"
    return None
