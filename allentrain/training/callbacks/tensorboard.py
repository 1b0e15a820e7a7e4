"""TensorBoard's logs: `log/train/` and `log/validation/`."""

import time
from pathlib import Path
from typing import Any, override

from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.callbacks.entries import Entries, Kind
from allentrain.training.callbacks.log_files import FileLogWriter
from allentrain.training.callbacks.model_graph import GraphRecorder
from allentrain.training.updates.updater import Update


@TrainerCallback.register("tensorboard")
class TensorBoardCallback(FileLogWriter):
    """Writes logs for TensorBoard, to `log/train/` and `log/validation/` in the run directory.

    Each start of training has its own event files, as a TensorBoard that is watching never reads one again.

    Args:
        should_log_graph: Adds the graph of the model's operations, as read from the run's first batch.
    """

    pattern = "*/events.out.tfevents.*.allentrain"

    def __init__(
        self,
        serialization_dir: str | None = None,
        summary_interval: int = 100,
        *,
        should_log_graph: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(serialization_dir, summary_interval=summary_interval, **kwargs)
        self.should_log_graph = should_log_graph
        self._recorder: GraphRecorder | None = None

    @override
    def open(self, run_directory: Path) -> None:
        # Imported only now, as tensorboardX and protobuf are slow to load.
        from allentrain.training.callbacks import event_records

        super().open(run_directory)
        self._records = event_records
        self._first_step = self.trainer.progress.step
        # TensorBoard reads files in the order of their names, and machines' clocks may disagree.
        self._file_name = f"events.out.tfevents.{len(self.sizes):05d}.{time.time_ns()}.allentrain"
        if self.should_log_graph and self._first_step == 0:
            self._recorder = GraphRecorder(self.trainer.model)

    @override
    def write(self, kind: Kind, entries: Entries) -> None:
        record = self._records.of_entries(entries, self.trainer.progress.step)
        self._add("validation" if kind == "validation" else "train", record)

    def _add(self, split: str, record: bytes) -> None:
        name = f"{split}/{self._file_name}"
        if not self.sizes.get(name):
            record = self._records.of_start(self._first_step) + record
        self.append(name, record)

    @override
    def on_backward_end(self, trainer: Trainer, update: Update) -> None:
        super().on_backward_end(trainer, update)
        if self._recorder is not None:
            nodes = self._recorder.graph_of([loss.value for loss in update.losses[:1]])
            self._stop_recording()
            self._add("train", self._records.of_graph(nodes))

    @override
    def close(self) -> None:
        self._stop_recording()

    def _stop_recording(self) -> None:
        if self._recorder is not None:
            self._recorder.detach()
            self._recorder = None
