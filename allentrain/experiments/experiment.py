"""A whole config, checked and ready to build."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Annotated, Any

from allentrain.common import FromParams, Lazy, Params, Supplies
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.config.construction import Place, plan_component
from allentrain.common.config.signatures import constructor_keys
from allentrain.common.util import derive_seed
from allentrain.data import DataLoader, Vocabulary
from allentrain.data.data_loaders import IterableLoader
from allentrain.distributed import DdpAccelerator, Processes, broadcast
from allentrain.experiments.splits.splits import TEST, TRAIN, UNLABELLED, VALIDATION, Splits
from allentrain.models import Model
from allentrain.nn.randomness import seed_each_generator
from allentrain.training import GradientDescentTrainer, Trainer
from allentrain.training.validation.validator import MAIN_SET

_LOADER_ARGUMENTS = ("data_loader", "unlabelled_data_loader", "validation_data_loader", "validation_data_loaders")


@dataclass
class Debug(FromParams):
    """Ways to find a mistake sooner.

    `trial_run` trains and scores one batch. `overfit_batches` trains and validates on the same few batches.
    `data_fraction` keeps that share of each split. `data_only` makes every batch, and runs no model.
    """

    trial_run: bool = False
    overfit_batches: int | None = None
    data_fraction: float | None = None
    data_only: bool = False

    def __post_init__(self) -> None:
        check_positive(overfit_batches=self.overfit_batches)


class Experiment(Splits):
    """The top level of a config. `numpy_seed` and `pytorch_seed` follow `random_seed`, and null draws one anew."""

    def __init__(
        self,
        model: Annotated[Lazy[Model], Supplies("vocab")],
        trainer: Annotated[Lazy[Trainer], Supplies("model", "seed", *_LOADER_ARGUMENTS)],
        serialization_dir: str | None = None,
        evaluate_on_test: bool = False,
        batch_weight_key: str = "",
        write_predictions: bool = False,
        include_in_archive: Sequence[str] = (),
        random_seed: int | None = 13370,
        numpy_seed: int | None = None,
        pytorch_seed: int | None = None,
        debug: Debug | None = None,
        distributed: Processes | None = None,
        ddp_accelerator: DdpAccelerator | None = None,
        local_rank: int = 0,
        **kwargs: Any,
    ) -> None:
        if local_rank:
            raise ConfigurationError("The launcher sets local_rank. For another machine, give --node-rank.", path="")
        self.debug = debug or Debug()
        super().__init__(**{"data_fraction": self.debug.data_fraction, **kwargs})
        if evaluate_on_test and not any(name.startswith(TEST) for name in self.paths):
            raise ConfigurationError("evaluate_on_test needs a test_data_path or test_sets.", path="")
        if any(
            PurePath(pattern).is_absolute() or ".." in PurePath(pattern).parts or not pattern
            for pattern in include_in_archive
        ):
            raise ConfigurationError("include_in_archive takes patterns inside the run directory.", path="")
        self._model = model
        self._trainer = trainer
        self.serialization_dir = serialization_dir
        self.evaluate_on_test = evaluate_on_test
        self.batch_weight_key = batch_weight_key
        self.write_predictions = write_predictions
        self.include_in_archive = include_in_archive
        first = broadcast(secrets.randbits(32)) if random_seed is None else random_seed
        self.seeds = [first if seed is None else seed for seed in (first, numpy_seed, pytorch_seed)]

    def seed_generators(self) -> None:
        seed_each_generator(*self.seeds)

    def index_data(self, vocab: Vocabulary) -> None:
        """Test data too, if it will be scored: a mistake in it should not wait for the end of training."""
        for name, loader in self.loaders.items():
            if self.evaluate_on_test or not name.startswith(TEST):
                loader.index_with(vocab)

    def build_model(self, vocab: Vocabulary) -> Model:
        self.seed_generators()  # Again, so that the first weights do not depend on how the data was read.
        return self._model.construct(vocab=vocab)

    def scored_sets(self, kind: str) -> dict[str, DataLoader]:
        sets = self.named_sets(kind)
        if self.debug.trial_run:
            return {name: _first_batches(each) for name, each in sets.items()}
        return sets

    def build_trainer(self, model: Model) -> Trainer:
        training, validation = self.loaders[TRAIN], self.scored_sets(VALIDATION)
        if few := self.debug.overfit_batches or self.debug.trial_run:
            training = IterableLoader(list(islice(training.batches(self.seeds[0], 0), int(few))))
        if self.debug.overfit_batches:
            validation = dict.fromkeys(validation or [MAIN_SET], training)
        trainer = self._trainer.construct(
            model=model,
            data_loader=training,
            unlabelled_data_loader=self.loaders.get(UNLABELLED),
            validation_data_loader=validation.pop(MAIN_SET, None),
            validation_data_loaders=validation,
            write_predictions=self.write_predictions,
            write_best_weights=False,  # The archive has them.
            seed=derive_seed(*self.seeds),
        )
        vars(trainer).setdefault("model", model)
        kind: Any = type(trainer)
        if UNLABELLED in self.paths and "unlabelled_data_loader" not in constructor_keys(kind):
            raise ConfigurationError(
                'This trainer would not use unlabelled_data_path. Set trainer.type to "semi_supervised".', path=""
            )
        if isinstance(trainer, GradientDescentTrainer):
            trainer.limits.is_for_debugging = self.debug != Debug()
            trainer.limits.max_steps = 1 if self.debug.trial_run else trainer.limits.max_steps
        return trainer


def check_keys(params: Params) -> None:
    """Checks a whole config, and builds nothing."""
    plan_component(Experiment, params.params, Place("", frozenset(["serialization_dir"])))


def _first_batches(loader: DataLoader) -> DataLoader:
    """One of each task, so that every metric is reported."""
    few = IterableLoader([batch for _, batch in islice(loader.evaluation_batches(), loader.num_tasks)])
    few.num_tasks = loader.num_tasks
    return few
