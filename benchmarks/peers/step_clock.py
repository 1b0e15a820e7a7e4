"""Writes the time at which each step ended to the file $CLOCK."""

import json
import os
import time
from pathlib import Path

from allentrain.training import TrainerCallback


@TrainerCallback.register("step_clock")
class StepClock(TrainerCallback):
    def __init__(self):
        super().__init__()
        self.ends = []

    def on_batch_end(self, *arguments):
        self.ends.append(time.perf_counter())

    def on_end(self, *arguments, is_primary, **rest):
        if is_primary:
            Path(os.environ["CLOCK"]).write_text(json.dumps(self.ends))
