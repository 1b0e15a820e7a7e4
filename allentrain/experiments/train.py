"""Trains the model of a config into a run directory."""

import logging
import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, override

from allentrain import distributed
from allentrain.archives.file_names import ARCHIVE_NAME, PRETRAINED_NAME, VOCABULARY_NAME
from allentrain.archives.further_training import starting_from
from allentrain.common import Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.params import Overrides
from allentrain.common.file_utils import PathOrUrl, split_zip_member
from allentrain.common.files.digests import data_digest
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.common.files.stand_ins import save_pipes_in
from allentrain.common.plugins import import_plugins
from allentrain.common.runtime.logging import FILE_FRIENDLY_VARIABLE
from allentrain.common.runtime.process import REQUEUE_SIGNAL
from allentrain.common.util import dump_metrics
from allentrain.data import Vocabulary
from allentrain.distributed import Processes, slurm
from allentrain.distributed.placement import restart_count
from allentrain.evaluation import Metrics, evaluate
from allentrain.experiments.config_file import opened_config
from allentrain.experiments.experiment import Experiment, check_keys
from allentrain.experiments.rehearsal import leave_no_trace
from allentrain.experiments.runs.directory import RunDirectory, SavedRun
from allentrain.experiments.runs.file_names import METRICS_NAME
from allentrain.experiments.runs.provenance import provenance
from allentrain.experiments.runs.record import RunRecord
from allentrain.experiments.runs.recovery import check_data_continues, check_instances_continue, check_run_continues
from allentrain.experiments.split_names import TEST, TRAIN, data_paths
from allentrain.experiments.splits.in_memory import with_data_in_files
from allentrain.models import Model, archive_model, load_archive
from allentrain.nn import cached_transformers
from allentrain.nn.util import get_batch_size
from allentrain.nn.weights import Weights
from allentrain.training import (
    BatchGroup,
    GradientDescentTrainer,
    Trainer,
    TrainerCallback,
    TrainingInterrupted,
    Update,
)
from allentrain.training.trainer import Resettable
from allentrain.training.updates.freezing import summarize_parameters
from allentrain.training.validation.validator import with_prefix

logger = logging.getLogger(__name__)


def train_model_from_file(
    parameter_filename: PathOrUrl, serialization_dir: PathOrUrl, overrides: Overrides = "", *args: Any, **options: Any
) -> Model | None:
    """The other arguments are those of `train_model`."""
    with opened_config(parameter_filename, overrides) as params:
        return train_model(params, serialization_dir, *args, **options)


@one_version_of_each_url()
def train_model(
    params: Params,
    serialization_dir: PathOrUrl,
    recover: bool = False,
    force: bool = False,
    node_rank: int = 0,
    include_package: Iterable[str] | None = None,
    dry_run: bool = False,
    file_friendly_logging: bool = False,
    return_model: bool | None = True,
    *,
    reset: Collection[Resettable] = (),
    nproc: int | None = None,
) -> Model | None:
    """Returns the model with its best weights. The scores are in the run directory's `metrics.json`.

    `dry_run` builds and tries the vocabulary, the model and the trainer, and writes nothing. If new processes did
    the work, the model is loaded from their archive, and is `None` where there is none or without `return_model`.
    """
    if reset and not recover:
        raise ConfigurationError("--reset applies only with --recover.")
    if restart_count():  # The launcher repeats the first command line, whose --force would now delete this very run.
        recover, force, reset = True, False, ()
    if file_friendly_logging:
        os.environ[FILE_FRIENDLY_VARIABLE] = "1"
    import_plugins(include_package or ())
    params = with_data_in_files(params)
    check_keys(params)
    save_pipes_in(data_paths(params.params))
    processes = Processes.from_params(Params(params.params.get("distributed") or {}, "distributed.").duplicate())
    work = partial(_run, params, serialization_dir, recover, force, reset, dry_run)
    task = {"command": "train", "folder": os.path.realpath(serialization_dir), "dry_run": dry_run, "reset": [*reset]}
    task["config"] = params.params | {"distributed": None}  # Each machine may list its own devices.
    model = distributed.run_as_job(work, nproc, processes, node_rank, task)
    archive = Path(serialization_dir) / ARCHIVE_NAME
    if model is None and return_model and not dry_run and archive.exists():
        return load_archive(archive).model
    return model


def _run(
    params: Params,
    serialization_dir: PathOrUrl,
    recover: bool,
    force: bool,
    reset: Collection[Resettable],
    dry_run: bool,
) -> Model:
    run = RunDirectory(Path(serialization_dir))
    inputs = list(_local_paths(params.params))
    if dry_run:
        run.check_usable(recover, force, inputs)
        return _try_out(params, run.saved() if recover else None, reset)
    with ExitStack() as stack:
        pretrained = stack.enter_context(cached_transformers.recording())
        stack.enter_context(starting_from(params.params))
        experiment = Experiment.from_params(params.duplicate(), serialization_dir=os.fspath(serialization_dir))
        if distributed.is_primary():
            stack.enter_context(run.claimed(recover, force, inputs))
        for key in params.dropped_keys:
            logger.info("The overrides dropped %s.", key, extra={"file_only": True})
        saved = distributed.on_primary(run.saved)
        trainer, record = _set_up(experiment, params, saved, reset, run.path / VOCABULARY_NAME)
        if not experiment.debug.data_only:
            trainer.prepare(reset)
        distributed.on_primary(lambda: run.commit(params, record))
        distributed.on_primary(lambda: pretrained.save(run.path / PRETRAINED_NAME))
        with _replacing_once_it_works(run, trainer):
            if experiment.debug.data_only:
                _finish(run, _time_batches(experiment))
            else:
                _finish(run, _train(experiment, run, trainer, params) | _test(experiment, run, trainer.model))
        return trainer.model


@contextmanager
def _replacing_once_it_works(run: RunDirectory, trainer: Trainer) -> Iterator[None]:
    """Some mistakes show only in the first step, and must not cost the user the run that `--force` replaces."""
    if isinstance(trainer, GradientDescentTrainer) and distributed.on_primary(run.is_replacing):
        trainer.callbacks.append(_DropReplaced(run))
    try:
        yield
    except TrainingInterrupted:
        raise
    except Exception:
        run.prefer_replaced()
        raise
    distributed.on_primary(run.drop_replaced)


class _DropReplaced(TrainerCallback):
    def __init__(self, run: RunDirectory) -> None:
        super().__init__()
        self._run = run
        self._is_due = distributed.is_primary()

    @override
    def on_batch_end(self, trainer: GradientDescentTrainer, group: BatchGroup, updates: list[Update]) -> None:
        if self._is_due:
            self._run.drop_replaced()
            self._is_due = False


def _try_out(params: Params, saved: SavedRun | None, reset: Collection[Resettable]) -> Model:
    """Sets the run up in a folder that is then thrown away."""
    with TemporaryDirectory() as scratch, starting_from(params.params):
        experiment = Experiment.from_params(params.duplicate(), serialization_dir=scratch)
        trainer, _ = _set_up(experiment, params, saved, reset, Path(scratch) / VOCABULARY_NAME)
        leave_no_trace(trainer)
        if saved is None:  # The checks of a fresh start do not hold for a run that goes on.
            trainer.prepare()
    logger.info("The model's parameters:\n%s", summarize_parameters(trainer.model))
    return trainer.model


def _set_up(
    experiment: Experiment,
    params: Params,
    saved: SavedRun | None,
    reset: Collection[Resettable],
    vocabulary_folder: Path,
) -> tuple[Trainer, RunRecord]:
    if saved is not None:
        check_run_continues(saved, params, reset)
        experiment.validation_split_by = saved.record.validation_split_by
    experiment.seed_generators()
    used = experiment.used_loaders()
    digests = distributed.on_primary(lambda: {name: data_digest(experiment.paths[name]) for name in used})
    if saved is None:
        vocab = experiment.build_vocabulary()
        distributed.on_primary(lambda: vocab.save_to_files(vocabulary_folder))
    else:
        distributed.on_primary(lambda: check_data_continues(saved.record.data_sha256, digests, experiment.paths))
        vocab = Vocabulary.from_files(saved.path / VOCABULARY_NAME)
    experiment.index_data(vocab)
    model = experiment.build_model(vocab)
    scoring_vocab = experiment.index_scored_data(vocab, model)
    fingerprints = experiment.fingerprints(scoring_vocab)
    if saved is not None and "random" not in reset:  # A reader may draw random numbers.
        check_instances_continue(saved.record.fingerprints, fingerprints)
    logger.info("%s", vocab)
    trainer = experiment.build_trainer(model)
    logger.info("The model has %s", summarize_parameters(trainer.model).splitlines()[-1])
    starts = [] if saved is None else saved.record.starts
    start = provenance(list(experiment.seeds))
    if start not in starts[-1:]:
        starts = [*starts, start]
    return trainer, RunRecord(digests, fingerprints, experiment.validation_split_by, starts)


def _train(experiment: Experiment, run: RunDirectory, trainer: Trainer, params: Params) -> Metrics:
    precision = trainer.engine.precision if isinstance(trainer, GradientDescentTrainer) else "fp32"
    trainer.model.precision_on_gpu = precision  # So that the test scores are those that `evaluate` gives.

    def write_archive(weights: Weights | None) -> None:
        if weights is not None:
            extras = experiment.include_in_archive
            path = archive_model(run.path, weights, include_in_archive=extras, config=params, precision=precision)
            logger.info("Wrote %s.", path)

    @cache  # Only the first call writes it.
    def archive() -> None:
        distributed.on_primary(partial(write_archive, trainer.best_weights()))

    trainer.during_last_save = archive
    # The file says that the run is finished, which one that is being extended no longer is.
    distributed.on_primary(lambda: (run.path / METRICS_NAME).unlink(missing_ok=True))
    try:
        metrics = trainer.train()
    except TrainingInterrupted as interruption:
        archive()
        if interruption.signal is REQUEUE_SIGNAL:
            distributed.on_primary(slurm.requeue)
        raise
    archive()
    return metrics


def _test(experiment: Experiment, run: RunDirectory, model: Model) -> Metrics:
    if not experiment.evaluate_on_test:
        return {}
    metrics: Metrics = {}
    for name, loader in experiment.scored_sets(TEST).items():
        prefix = f"{TEST}_{name}" if name else TEST
        predictions = run.path / "predictions" / f"{prefix}.jsonl" if experiment.write_predictions else None
        scores = evaluate(
            model, loader, batch_weight_key=experiment.batch_weight_key, predictions_output_file=predictions
        )
        metrics |= with_prefix(prefix, scores)
    return metrics


def _time_batches(experiment: Experiment) -> Metrics:
    metrics: Metrics = {}
    for name, loader in experiment.used_loaders().items():
        start = time.perf_counter()
        if name == TRAIN:
            sizes = [get_batch_size(batch) for batch in loader.batches(experiment.seeds.python, 0)]
        else:
            sizes = [get_batch_size(batch) for _, batch in loader.evaluation_batches()]
        seconds = time.perf_counter() - start
        metrics |= with_prefix(name, {"batches": len(sizes), "instances": sum(sizes), "seconds": seconds})
    return metrics


def _finish(run: RunDirectory, metrics: Metrics) -> None:
    distributed.on_primary(lambda: dump_metrics(run.path / METRICS_NAME, metrics))


def _local_paths(value: Any) -> Iterator[Path]:
    """Every string of a config that is the path of something that exists."""
    if isinstance(value, dict):
        yield from _local_paths(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _local_paths(item)
    elif isinstance(value, str | os.PathLike):
        path = os.path.expanduser(split_zip_member(value)[0])
        if "*" in path:  # For a glob, the folder that it searches.
            path = os.path.dirname(path.partition("*")[0])
        if path not in ("", ".") and os.path.exists(path):
            yield Path(path)
