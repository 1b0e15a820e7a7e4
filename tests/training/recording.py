"""Trains tiny models, and notes what each update was made with."""

import shutil

import torch

from allentrain.data import Vocabulary
from allentrain.models import Model
from allentrain.training import TrainerCallback
from tests.samples import line_trainer

EVERY_STEP = {"save_every_num_batches": 1, "keep_most_recent_by_count": None}


class Recorder(TrainerCallback):
    def __init__(self):
        super().__init__()
        self.updates, self.weights, self.groups = [], [], []

    def on_update(self, trainer, update):
        self.updates.append(update)
        self.weights.append(torch.nn.utils.parameters_to_vector(trainer.model.parameters()).tolist())
        self.groups.append({key: value for key, value in trainer.optimizer.param_groups[0].items() if key != "params"})

    def rates(self, optimizer="default", group=0):
        return [each.learning_rates[optimizer][group] for each in self.updates if optimizer in each.optimizers]


def build(gradients, model=None, **settings):
    """A `line_trainer` whose first callback is a `Recorder`."""
    settings["callbacks"] = [Recorder(), *settings.get("callbacks", ())]
    return line_trainer(gradients, model, enable_default_callbacks=False, **settings)


def record(gradients, model=None, reset=(), **settings):
    trainer = build(gradients, model, **settings)
    trainer.prepare(reset)
    recorder = trainer.callbacks[0]
    recorder.metrics, recorder.trainer = trainer.train(), trainer
    return recorder


def batches(*gradients):
    return [{"x": torch.tensor(gradient, dtype=torch.float32).view(1, -1)} for gradient in gradients]


def as_if_killed(run, step, target):
    """A run directory with only that step's checkpoint."""
    shutil.copytree(run / "checkpoints" / f"step_{step}", target / "checkpoints" / f"step_{step}")
    return str(target)


class Layers(Model):
    """Three weights, whose gradients are the three numbers in `x`."""

    def __init__(self, **options):
        super().__init__(Vocabulary(), **options)
        self.bottom, self.middle, self.top = (torch.nn.Parameter(torch.zeros(1)) for _ in range(3))

    def forward(self, x):
        return {"loss": (x @ torch.cat([self.bottom, self.middle, self.top])).mean()}


BY_LAYER = {"type": "sgd", "lr": 1.0, "parameter_groups": [[[name], {}] for name in ("bottom", "middle", "top")]}
