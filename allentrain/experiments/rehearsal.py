"""Runs a config's first steps, and keeps nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

from allentrain.common import Params
from allentrain.experiments.experiment import Experiment
from allentrain.models.archival import starting_from
from allentrain.training import GradientDescentTrainer, Trainer, TrainerCallback
from allentrain.training.callbacks import Callbacks


class SeenEnough(Exception):
    """A callback raises this to end a rehearsal at once, without the last validation."""


@contextmanager
def rehearsal(params: Params) -> Iterator[tuple[Experiment, Trainer]]:
    """Everything is built, in this process and in a temporary folder."""
    with TemporaryDirectory() as folder, starting_from(params.params):
        experiment = Experiment.from_params(params.duplicate(), serialization_dir=folder)
        experiment.seed_generators()
        experiment.index_data(vocab := experiment.build_vocabulary())
        yield experiment, experiment.build_trainer(experiment.build_model(vocab))


def train_watched(trainer: GradientDescentTrainer, watcher: TrainerCallback) -> None:
    """With no checkpoints and no logs, which might go to a service."""
    trainer.checkpointer = None
    trainer.callbacks[:] = Callbacks([*(each for each in trainer.callbacks if not each.only_reports), watcher])
    with suppress(SeenEnough):
        trainer.train()
