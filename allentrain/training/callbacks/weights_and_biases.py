"""Logs to Weights & Biases."""

import glob
import html
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, override

import numpy as np

from allentrain.archives.file_names import CONFIG_NAME
from allentrain.common.checks import AllentrainError, ConfigurationError
from allentrain.common.config.credentials import redact, without_credentials, without_placeholders
from allentrain.training.callbacks.callback import TrainerCallback
from allentrain.training.callbacks.entries import Entries, Entry, Histogram, Kind, Picture
from allentrain.training.callbacks.log_writer import LogWriterCallback

WATCH_INTERVAL = 1000


@TrainerCallback.register("wandb")
class WandBCallback(LogWriterCallback):
    """Logs to Weights & Biases. It needs the `wandb` extra.

    A resume continues the same W&B run. W&B takes nothing back, so rows that it already has are not sent again.

    Args:
        project: The W&B project that the run goes into.
        entity: The W&B user or team that owns the project.
        group: W&B shows the runs that have the same group together.
        name: What W&B calls the run. Without one, W&B makes one up.
        notes: A description that W&B shows with the run.
        tags: Labels by which runs can be filtered in W&B.
        watch_model: Logs histograms of the parameters and gradients every 1,000 steps, unless there is a
            `distribution_interval`.
        files_to_save: Globs, inside the run directory, of files that are uploaded whenever they change.
        wandb_kwargs: More arguments for `wandb.init`. They overrule the keys above.
    """

    def __init__(
        self,
        serialization_dir: str | None = None,
        summary_interval: int = 100,
        *,
        should_log_parameter_statistics: bool = True,
        project: str | None = None,
        entity: str | None = None,
        group: str | None = None,
        name: str | None = None,
        notes: str | None = None,
        tags: Sequence[str] | None = None,
        watch_model: bool = True,
        files_to_save: Sequence[str] = (CONFIG_NAME, "out.log"),
        wandb_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if find_spec("wandb") is None:
            raise ConfigurationError("Weights & Biases is not installed. Run: pip install 'allentrain[wandb]'")
        super().__init__(
            serialization_dir,
            summary_interval=summary_interval,
            should_log_parameter_statistics=should_log_parameter_statistics,
            **kwargs,
        )
        # Not `wandb.watch`, whose hooks see one batch's scaled gradient on one process.
        if watch_model and self.distribution_interval is None:
            self.distribution_interval = WATCH_INTERVAL
        self._files_to_save = files_to_save
        self._options: dict[str, Any] = {
            "project": project,
            "entity": entity,
            "group": group,
            "name": name,
            "notes": notes,
            "tags": None if tags is None else list(tags),
            **(wandb_kwargs or {}),
        }
        self._id = secrets.token_hex(8)
        self._rows = 0

    @override
    def open(self, run_directory: Path) -> None:
        import wandb

        folder = run_directory.resolve()
        config = run_directory / CONFIG_NAME
        options: dict[str, Any] = {"id": self._id, "resume": "allow", "dir": str(folder)}
        options["config"] = json.loads(config.read_text()) if config.exists() else None
        options |= without_placeholders(self._options)
        options |= {key: without_credentials(options.get(key)) for key in ("config", "name", "notes")}
        try:
            with _command_line_without_credentials():
                self.run = wandb.init(**options)
        except (wandb.Error, TypeError, ValueError) as error:
            raise AllentrainError(
                f"Weights & Biases did not start: {error}\nCheck wandb_kwargs, or set WANDB_MODE=offline."
            ) from error
        self.run.define_metric("*", step_metric="step")
        for pattern in self._files_to_save:
            self.run.save(os.path.join(glob.escape(str(folder)), pattern), base_path=folder, policy="live")
        # Offline there is no server to ask, so the size of this file counts the rows.
        self._tally = folder / "wandb" / f"{self._id}.rows"
        self._tally.parent.mkdir(exist_ok=True)
        self._tally.touch()
        self._rows_held = self._tally.stat().st_size if self.run.offline else self.run.step

    @override
    def write(self, kind: Kind, entries: Entries) -> None:
        """W&B's own step counts the rows, as a validation may follow a save at the same step of training."""
        if self._rows >= self._rows_held:
            split = "validation" if kind == "validation" else "train"
            progress = self.trainer.progress
            with tempfile.TemporaryDirectory() as folder:
                row = {f"{split}/{name}": _value(entry, folder) for name, entry in entries.items()}
                self.run.log(row | {"step": progress.step, "epoch": progress.epoch}, step=self._rows, commit=True)
            self._rows_held = self._rows + 1
            os.truncate(self._tally, self._rows_held)
        self._rows += 1

    @override
    def close(self) -> None:
        self.run.finish(exit_code=0 if self.trainer.failure is None else 1)

    @override
    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"id": self._id, "rows": self._rows}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._id = state_dict["id"]
        self._rows = state_dict["rows"]


@contextmanager
def _command_line_without_credentials() -> Iterator[None]:
    """W&B records it, with the overrides."""
    typed = sys.argv
    sys.argv = [redact(argument) for argument in typed]
    try:
        yield
    finally:
        sys.argv = typed


def _value(entry: Entry, folder: str) -> Any:
    import wandb

    if isinstance(entry, Histogram):
        return wandb.Histogram(np_histogram=(np.array(entry.counts), np.array(entry.edges)))
    if isinstance(entry, Picture):
        with tempfile.NamedTemporaryFile(suffix=".png", dir=folder, delete=False) as file:
            file.write(entry.png)
        return wandb.Image(file.name)
    if isinstance(entry, str):
        page = f"<pre>{html.escape(entry)}</pre>"
        return wandb.Html(page.encode("ascii", "xmlcharrefreplace").decode(), inject=False)
    return entry
