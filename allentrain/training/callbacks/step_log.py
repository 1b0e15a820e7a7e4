"""The log that programs read: `log/steps.jsonl`."""

import json
from pathlib import Path
from typing import Any, override

from allentrain.common.util import sanitize
from allentrain.training.callbacks.callback import TrainerCallback
from allentrain.training.callbacks.entries import Entries, Kind
from allentrain.training.callbacks.log_files import FileLogWriter

STEP_LOG_NAME = "steps.jsonl"


@TrainerCallback.register("step_log")
class StepLogCallback(FileLogWriter):
    """Writes numbers and text to `log/steps.jsonl`. It is on by default, so its own defaults are cheap."""

    pattern = STEP_LOG_NAME
    shows_pictures = False

    def __init__(
        self,
        serialization_dir: str | None = None,
        summary_interval: int = 20,
        should_log_learning_rate: bool = True,
        should_log_running_metrics: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            serialization_dir,
            summary_interval=summary_interval,
            should_log_learning_rate=should_log_learning_rate,
            should_log_running_metrics=should_log_running_metrics,
            **kwargs,
        )

    @override
    def write(self, kind: Kind, entries: Entries) -> None:
        values = {name: entry for name, entry in entries.items() if isinstance(entry, int | float | str)}
        if not values:
            return
        progress = self.trainer.progress
        position = {"step": progress.step, "epoch": progress.epoch, "seconds": round(progress.seconds, 3)}
        line = json.dumps({"kind": kind, **position, "values": sanitize(values)})
        self.append(STEP_LOG_NAME, f"{line}\n".encode())

    @override
    def whole_size(self, path: Path) -> int:
        return path.read_bytes().rfind(b"\n") + 1
