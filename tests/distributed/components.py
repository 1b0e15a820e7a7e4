"""Models and callbacks that the tests on several processes name in their configs. It is also a plugin."""

import os
import signal
import time
from pathlib import Path

import torch

from allentrain import distributed
from allentrain.models import BasicClassifier, Model
from allentrain.training import TrainerCallback


@TrainerCallback.register("test_fault")
class Fault(TrainerCallback):
    """Notes each process's id in `folder`. Once only, after `step`, `rank` raises, stalls or sends itself a signal."""

    def __init__(self, folder: str, fault: str = "", rank: int = 1, step: int = 2):
        super().__init__()
        self.folder, self.fault, self.rank, self.step = Path(folder), fault, rank, step

    def on_start(self, trainer, **kwargs):
        (self.folder / f"pid_{os.getpid()}").write_text(str(trainer.progress.step))

    def on_batch_end(self, trainer, group, updates):
        mark = self.folder / "has_failed"
        if (distributed.rank(), trainer.progress.step) != (self.rank, self.step) or not self.fault or mark.exists():
            return
        mark.touch()
        if self.fault == "raise":
            raise ZeroDivisionError("the first real error")
        if self.fault == "stall":
            time.sleep(600)
        os.kill(os.getpid(), signal.Signals[self.fault])


@TrainerCallback.register("test_words_seen")
class WordsSeen(TrainerCallback):
    """Appends each instance that is trained on, as its ids, to a file for this rank."""

    def __init__(self, folder: str):
        super().__init__()
        self.folder = Path(folder)

    def on_batch_end(self, trainer, group, updates):
        with (self.folder / f"seen_{distributed.rank()}").open("a") as file:
            for batch in group:
                file.writelines(f"{row[row > 0].tolist()}\n" for row in batch["tokens"]["tokens"]["tokens"])


@Model.register("test_normed")
class Normed(BasicClassifier):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self._classification_layer = torch.nn.Sequential(torch.nn.BatchNorm1d(10), self._classification_layer)
