"""A whole config, checked and ready to build."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple

from allentrain.common import FromParams, Lazy, Params, Supplies
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.config.construction import Place, plan_component
from allentrain.common.config.signatures import constructor_keys
from allentrain.common.util import derive_seed
from allentrain.data import DataLoader, Vocabulary
from allentrain.data.data_loaders import IterableLoader
from allentrain.data.dataset_readers.record_reader import refuses_similar_labels
from allentrain.data.scoring_vocabulary import ScoringVocabulary
from allentrain.distributed import DdpAccelerator, Processes, broadcast
from allentrain.experiments.split_names import TEST, TRAIN, UNLABELLED, VALIDATION
from allentrain.experiments.splits.splits import Splits
from allentrain.models import Model
from allentrain.nn.randomness import seed_each_generator
from allentrain.training import GradientDescentTrainer, Trainer
from allentrain.training.validation.validator import MAIN_SET

DEFAULT_SEED = 13370
_LOADER_ARGUMENTS = ("data_loader", "unlabelled_data_loader", "validation_data_loader", "validation_data_loaders")


class Seeds(NamedTuple):
    python: int
    numpy: int
    torch: int


@dataclass
class Debug(FromParams):
    """Ways to find a mistake sooner.

    Args:
        trial_run: Trains and scores one batch.
        overfit_batches: Trains and validates on the same few batches, which a sound model learns by heart.
        data_fraction: Keeps only this share of each split.
        data_only: Makes every batch and times that, and runs no model.
    """

    trial_run: bool = False
    overfit_batches: int | None = None
    data_fraction: float | None = None
    data_only: bool = False

    def __post_init__(self) -> None:
        check_positive(overfit_batches=self.overfit_batches)


class Experiment(Splits):
    """The top level of a config.

    Args:
        model: What is trained.
        trainer: How it is trained.
        evaluate_on_test: Scores the best weights on the test data at the end.
        batch_weight_key: The model's output that weights each test batch's loss.
        write_predictions: Writes `predictions/` at each validation, and for the test sets.
        include_in_archive: Globs of further files of the run directory to put in the archive.
        random_seed: Decides all random draws. With null, a new one is drawn.
        numpy_seed: Another seed for NumPy's generator alone.
        pytorch_seed: Another seed for torch's generator alone.
        debug: Shortens the run, to find a mistake sooner.
        distributed: The processes and machines that share the work.
        ddp_accelerator: Accepted for AllenNLP's configs. The trainer's `engine` does its work.
        local_rank: Accepted for AllenNLP's configs, if it is 0. The launcher tells each process its rank.
    """

    def __init__(
        self,
        model: Annotated[Lazy[Model], Supplies("vocab")],
        trainer: Annotated[Lazy[Trainer], Supplies("model", "seed", *_LOADER_ARGUMENTS)],
        serialization_dir: str | None = None,
        evaluate_on_test: bool = False,
        batch_weight_key: str = "",
        write_predictions: bool = False,
        include_in_archive: Sequence[str] = (),
        random_seed: int | None = DEFAULT_SEED,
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
        if not all(map(_stays_inside, include_in_archive)):
            raise ConfigurationError("include_in_archive takes patterns inside the run directory.", path="")
        self._model = model
        self._trainer = trainer
        self.serialization_dir = serialization_dir
        self.evaluate_on_test = evaluate_on_test
        self.batch_weight_key = batch_weight_key
        self.write_predictions = write_predictions
        self.include_in_archive = include_in_archive
        first = broadcast(secrets.randbits(32)) if random_seed is None else random_seed
        self.seeds = Seeds(first, *(first if seed is None else seed for seed in (numpy_seed, pytorch_seed)))

    def seed_generators(self) -> None:
        seed_each_generator(*self.seeds)

    def used_loaders(self) -> dict[str, DataLoader]:
        """All but those of test data that will not be scored."""
        loaders = self.loaders.items()
        return {name: loader for name, loader in loaders if self.evaluate_on_test or not name.startswith(TEST)}

    def index_data(self, vocab: Vocabulary) -> None:
        """That which is trained on. An indexer may add to the vocabulary, so this comes before the model."""
        for name, loader in self.loaders.items():
            if name in (TRAIN, UNLABELLED):
                loader.index_with(vocab)

    def index_scored_data(self, vocab: Vocabulary, model: Model) -> Vocabulary:
        """Test data too: a mistake in it should not wait for the end of training. Gives the vocabulary for it."""
        reader = self._validation_reader or self._training_reader
        scoring = ScoringVocabulary(vocab, model.scores_unseen_label, not refuses_similar_labels(reader))
        for name, loader in self.used_loaders().items():
            if name not in (TRAIN, UNLABELLED):
                loader.index_with(scoring)
        return scoring

    def build_model(self, vocab: Vocabulary) -> Model:
        self.seed_generators()  # Again, so that the first weights do not depend on how the data was read.
        return self._model.construct(vocab=vocab)

    def scored_sets(self, kind: str) -> dict[str, DataLoader]:
        sets = self.named_sets(kind)
        if self.debug.trial_run:
            return {name: _first_batches(loader) for name, loader in sets.items()}
        return sets

    def build_trainer(self, model: Model) -> Trainer:
        training = self.loaders[TRAIN]
        validation = self.scored_sets(VALIDATION)
        if self.debug.overfit_batches or self.debug.trial_run:
            batches = islice(training.batches(self.seeds.python, 0), self.debug.overfit_batches or 1)
            training = IterableLoader(list(batches))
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
            if self.debug.trial_run:
                trainer.limits.max_steps = 1
        return trainer


def check_keys(params: Params) -> None:
    """Checks a whole config, and builds nothing."""
    plan_component(Experiment, params.params, Place("", frozenset(["serialization_dir"])))


def _stays_inside(pattern: str) -> bool:
    return bool(pattern) and not PurePath(pattern).is_absolute() and ".." not in PurePath(pattern).parts


def _first_batches(loader: DataLoader) -> DataLoader:
    """One of each task, so that every metric is reported."""
    few = IterableLoader([batch for _, batch in islice(loader.evaluation_batches(), loader.num_tasks)])
    few.num_tasks = loader.num_tasks
    return few
