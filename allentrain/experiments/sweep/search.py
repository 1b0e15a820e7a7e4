"""Trains a config under many settings, which Optuna chooses."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from filelock import FileLock, Timeout

from allentrain.common import JsonDict, Params
from allentrain.common.checks import AllentrainError, ConfigurationError, check_positive
from allentrain.common.config.credentials import without_credentials
from allentrain.common.file_utils import PathOrUrl, read_json_object
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.common.runtime.cores import usable_cores
from allentrain.common.runtime.extras import import_extra
from allentrain.common.runtime.process import STOP_SIGNALS
from allentrain.common.util import derive_seed
from allentrain.experiments.experiment import check_keys
from allentrain.experiments.runs.directory import LOCK_NAME
from allentrain.experiments.runs.file_names import is_run
from allentrain.experiments.runs.reading import Run
from allentrain.experiments.sweep.same_data import check_data_unchanged, check_scored_alike
from allentrain.experiments.sweep.search_space import SearchSpace
from allentrain.experiments.sweep.trial import CONFIG_NAME, ERRORS_NAME, Trial

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RECORD_NAME = "sweep.json"
JOURNAL_NAME = "optuna.log"
BEST_NAME = "best_config.json"
DEFAULT_TRIALS = 20
POLL_SECONDS = 0.2
Sampler = Literal["grid", "random", "tpe"]


@one_version_of_each_url()
def sweep(
    params: Params,
    space: JsonDict,
    serialization_dir: PathOrUrl,
    sampler: Sampler | None = None,
    trials: int | None = None,
    seeds: int = 1,
    workers: int = 1,
    prune: bool = False,
) -> JsonDict:
    """Returns the best trial. Each is scored by its best validation score, as the mean over `seeds` runs.

    By default, lists alone are a grid, and TPE searches ranges. With `prune`, a trial ends once its first run is below
    the median of the earlier ones at the same epoch. Called again, it goes on from where it was stopped.
    """
    check_positive(trials=trials, seeds=seeds, workers=workers)
    optuna = import_extra("optuna", "sweep")
    folder = Path(serialization_dir)
    choices = SearchSpace(space, optuna, _recorded_space(folder, space))
    check_keys(params.with_overrides(choices.overrides(choices.first())))
    if not any(params.params.get(key) for key in ("validation_data_path", "validation_split", "validation_sets")):
        raise ConfigurationError("A sweep compares validation scores, but the config has no validation data.")
    check_scored_alike(params, choices)
    sampler = sampler or ("grid" if choices.is_grid() else "tpe")
    grid = choices.grid() if sampler == "grid" else []
    with _claimed(folder, {"config": params.params, "space": space, "sampler": sampler, "seeds": seeds}):
        search = _Search(optuna, folder, params, choices, sampler, seeds, prune)
        for setting in grid[len(search.study.trials) :]:
            search.study.enqueue_trial(setting)
        total = trials or len(grid) or DEFAULT_TRIALS
        search.run(min(total, len(grid)) if grid else total, workers)
        return search.result()


def _recorded_space(folder: Path, space: JsonDict) -> JsonDict:
    """As the journal spells it: in a sweep that began with credentials in its files, with those."""
    stored = without_credentials(space)
    recorded = read_json_object(folder / RECORD_NAME).get("space", {}) if (folder / RECORD_NAME).exists() else stored
    return recorded if without_credentials(recorded) == stored else stored


@contextmanager
def _claimed(folder: Path, definition: JsonDict) -> Iterator[None]:
    record = folder / RECORD_NAME
    if not record.exists() and any(not path.name.startswith(".") for path in folder.glob("*")):
        raise ConfigurationError(f"{folder} is not empty, and holds no sweep. Choose another folder.")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / LOCK_NAME, timeout=0))
        except Timeout:
            raise ConfigurationError(f"Another sweep is running in {folder}.") from None
        definition = json.loads(json.dumps({"format_version": FORMAT_VERSION, **definition}, default=os.fspath))
        if not record.exists():
            Params(definition).to_file(record)
        given = without_credentials(definition)
        for key, value in without_credentials(read_json_object(record)).items():
            if given.get(key) != value:
                raise ConfigurationError(f"The sweep in {folder} has another {key}. Undo that, or start a new one.")
        yield


class _Search:
    def __init__(
        self, optuna: Any, folder: Path, params: Params, space: SearchSpace, sampler: Sampler, seeds: int, prune: bool
    ) -> None:
        self._folder = folder
        self._params = params
        self._space = space
        self._seeds = seeds
        self._prune = prune
        self._run_overrides: JsonDict = {}
        self._states = optuna.trial.TrialState
        self._sampler = optuna.samplers.TPESampler if sampler == "tpe" else optuna.samplers.RandomSampler
        (folder / f"{JOURNAL_NAME}.lock").unlink(missing_ok=True)  # A kill may have left it.
        self.study = optuna.create_study(
            storage=optuna.storages.JournalStorage(
                optuna.storages.journal.JournalFileBackend(str(folder / JOURNAL_NAME))
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1),
            study_name="sweep",
            direction="maximize",
            load_if_exists=True,
        )
        if any(run.record.validation_split_by == "position" for run, _ in self._runs_so_far()):
            self._run_overrides["validation_split_by"] = "position"

    def _runs_so_far(self) -> Iterator[tuple[Run, Params]]:
        for trial in self.study.get_trials(deepcopy=False):
            config = self._params.with_overrides(self._space.overrides(trial.params))
            for path in filter(is_run, (self._folder / f"trial_{trial.number}").glob("seed_*")):
                yield Run(path), config

    def run(self, total: int, workers: int) -> None:
        waiting = self._trials(total)
        running: list[Trial] = []
        check_data_unchanged(self._runs_so_far())
        threads = max(1, usable_cores() // workers)
        try:
            while True:
                while len(running) < workers and (trial := next(waiting, None)):
                    running.append(trial)
                    trial.start(threads)
                if not running:
                    return
                time.sleep(POLL_SECONDS)
                running = [trial for trial in running if self._goes_on(trial, threads)]
        finally:
            for trial in running:
                trial.stop()

    def _trials(self, total: int) -> Iterator[Trial]:
        for unfinished in self.study.get_trials(states=[self._states.RUNNING]):
            # A kill may have come before Optuna had written all of its choices.
            chosen = self._space.first() | unfinished.system_attrs.get("fixed_params", {}) | unfinished.params
            yield self._trial(unfinished.number, chosen)
        begun = sum(trial.state != self._states.WAITING for trial in self.study.trials)
        for number in range(begun, total):
            self.study.sampler = self._sampler(seed=derive_seed(number))  # So that a resume draws no setting twice.
            asked = self.study.ask(self._space.distributions)
            yield self._trial(asked.number, asked.params, asked if self._prune else None)

    def _trial(self, number: int, chosen: JsonDict, reporter: Any = None) -> Trial:
        overrides = self._space.overrides(chosen)
        logger.info("Trial %d has %s.", number, json.dumps(overrides))
        config = self._params.with_overrides(overrides | self._run_overrides)
        return Trial(number, config, self._folder / f"trial_{number}", reporter)

    def _goes_on(self, trial: Trial, threads: int) -> bool:
        assert trial.process is not None
        status = trial.process.poll()
        is_hopeless = trial.should_prune()
        if status is None and not is_hopeless:
            return True
        if status is None:
            trial.stop()
            return self._end(trial, "was pruned", state=self._states.PRUNED)
        if any(status in (128 + stop, -stop) for stop in STOP_SIGNALS):
            raise AllentrainError(f"Trial {trial.number} was stopped by a signal. The same command goes on from there.")
        check_data_unchanged(self._runs_so_far())
        score = None if status else trial.score(trial.run.metrics, "best_validation_")
        if score is None:
            return self._end(trial, f"failed: see {trial.folder / ERRORS_NAME}", state=self._states.FAIL)
        trial.scores.append(score)
        if len(trial.scores) == self._seeds:
            return self._end(trial, f"scored {fmean(trial.scores):.4g}", values=fmean(trial.scores))
        trial.start(threads)
        return True

    def _end(self, trial: Trial, outcome: str, **result: Any) -> bool:
        self.study.tell(trial.number, **result)
        logger.info("Trial %d %s.", trial.number, outcome)
        return False

    def result(self) -> JsonDict:
        states = [trial.state.name.lower() for trial in self.study.trials if trial.state.is_finished()]
        if "complete" not in states:
            raise AllentrainError(f"Every trial failed. See {self._folder / 'trial_0' / ERRORS_NAME}.")
        best = self.study.best_trial
        run = self._folder / f"trial_{best.number}"
        Params(read_json_object(run / CONFIG_NAME)).to_file(self._folder / BEST_NAME)
        counts = {state: states.count(state) for state in ("complete", "pruned", "fail")}
        overrides = without_credentials(self._space.overrides(best.params))
        return {"best_trial": str(run), "score": best.value, "overrides": overrides, **counts}
