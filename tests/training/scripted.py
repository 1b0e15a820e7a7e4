"""A model whose validation scores are given in advance, and callbacks that watch and steer a run."""

import torch

from allentrain.training import TrainerCallback
from tests import samples

ONE_BATCH = [{"x": torch.ones(1, 1)}]


class Scripted(samples.Line):
    """Its weight is minus the number of steps, and its metric `score` after step n is `scores[n]`, or else 0."""

    def __init__(self, scores=None):
        super().__init__()
        self.scores = scores or {}

    def get_metrics(self, reset=False):
        steps = round(-self.weight.item())
        return {"score": self.scores.get(steps, 0), "steps": steps}


class Watcher(TrainerCallback):
    """Notes the steps that were validated, and calls `actions[n](trainer)` after step n."""

    def __init__(self, actions=None):
        super().__init__()
        self.actions = actions or {}
        self.validated, self.steps, self.rates = [], [], []

    def on_batch_end(self, trainer, group, updates):
        self.steps.append(trainer.progress.step)
        self.rates.append(updates[0].learning_rates["default"][0])
        self.actions.get(trainer.progress.step, lambda trainer: None)(trainer)

    def on_validation_end(self, trainer, metrics):
        self.validated.append(trainer.progress.step)


def scripted(steps_per_epoch=4, scores=None, actions=None, **settings):
    """A trainer of a `Scripted` model that maximizes `score`, and its `Watcher`."""
    defaults = {"validation_data_loader": ONE_BATCH, "validation_metric": "+score", "enable_default_callbacks": False}
    trainer = samples.line_trainer([1] * steps_per_epoch, Scripted(scores), **defaults | settings)
    trainer.callbacks.append(watcher := Watcher(actions))
    return trainer, watcher


def pass_seconds(seconds):
    """An action that moves the run's clock on. Use hours, so that real time does not matter."""

    def action(trainer):
        trainer.progress.seconds += seconds

    return action
