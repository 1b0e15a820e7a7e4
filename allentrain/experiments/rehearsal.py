"""Runs a config's first steps, and keeps nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

from allentrain.archives.further_training import starting_from
from allentrain.common import Params
from allentrain.experiments.experiment import Experiment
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
        model = experiment.build_model(vocab)
        experiment.index_scored_data(vocab, model)
        yield experiment, experiment.build_trainer(model)


def leave_no_trace(trainer: Trainer) -> None:
    """Takes away the checkpoints and the logs, which a config may send to any folder or service."""
    if isinstance(trainer, GradientDescentTrainer):
        trainer.checkpointer = None
        trainer.callbacks[:] = Callbacks([callback for callback in trainer.callbacks if not callback.only_reports])


def train_watched(trainer: GradientDescentTrainer, watcher: TrainerCallback) -> None:
    leave_no_trace(trainer)
    trainer.callbacks[:] = Callbacks([*trainer.callbacks, watcher])
    with suppress(SeenEnough):
        trainer.train()
