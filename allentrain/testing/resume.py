"""The test of exact resume, for any trainer."""

import json
import re
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from allentrain import distributed
from allentrain.archives.file_names import ARCHIVE_NAME, WEIGHTS_NAME
from allentrain.common import Params
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.util import sanitize
from allentrain.evaluation import Metrics
from allentrain.experiments import train_model
from allentrain.experiments.runs.file_names import METRICS_NAME
from allentrain.nn.weights import read_weights
from allentrain.training import GradientDescentTrainer
from allentrain.training.checkpoints.checkpointer import CHECKPOINTS_NAME

_MEASURED = re.compile(r"duration|second|memory_MB")
_EPOCH_REPORTS = "metrics_epoch_*.json"
_SAVE_EVERY_STEP = {"save_every_num_batches": 1, "keep_most_recent_by_count": None}

TrainerFactory = Callable[[str], GradientDescentTrainer]


def assert_resumes_exactly(experiment: Params | TrainerFactory, folder: PathOrUrl) -> int:
    """Trains once, saving after every step. Then resumes from each checkpoint, and expects the very same result.

    `experiment` is a config, or a function that builds a trainer afresh for a run directory. Keep it to a few dozen
    steps. On several processes, all of them call this with one folder. Returns the number of checkpoints tried.
    """
    train: Any = _train_config if isinstance(experiment, Params) else _train_built
    unbroken = Path(folder) / "unbroken"
    if distributed.on_primary(unbroken.exists):
        raise FileExistsError(f"{folder} holds the runs of an earlier check. Give each check a folder of its own.")
    expected = train(experiment, unbroken)
    checkpoints = _checkpoints(unbroken)
    if len(checkpoints) < 2:
        raise AssertionError("The run must have at least two steps, or there is nothing to resume.")
    for checkpoint in checkpoints:
        resumed = Path(folder) / f"from_{checkpoint.name}"
        distributed.on_primary(partial(_copy_as_if_killed, unbroken, checkpoint, resumed))
        assert_same(train(experiment, resumed), expected, f"After resuming from {checkpoint.name}, result")
        # Starting over gives the same result too, but leaves the earlier checkpoints.
        if _checkpoints(resumed)[0].name != checkpoint.name:
            raise AssertionError(f"The trainer started over, and did not resume from {checkpoint.name}.")
    return len(checkpoints)


def repeatable_metrics(metrics: Metrics) -> Metrics:
    """Without the times and the memory, which no two runs share."""
    return {name: value for name, value in sanitize(metrics).items() if not _MEASURED.search(name)}


def assert_same(actual: Any, expected: Any, name: str = "result") -> None:
    """Bit for bit, through nested dicts and lists. The message names the first entry that differs."""
    if isinstance(expected, Mapping):
        if unshared := set(actual) ^ set(expected):
            raise AssertionError(f"{name} has, or lacks, these unlike the expected: {sorted(map(str, unshared))}.")
        for key in expected:
            assert_same(actual[key], expected[key], f"{name}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert_same(dict(enumerate(actual)), dict(enumerate(expected)), name)
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, msg=lambda why: f"{name}: {why}")
    elif actual != expected:
        raise AssertionError(f"{name} is {actual!r}, not {expected!r}.")


def _train_config(params: Params, run: Path) -> dict[str, Any]:
    model: Any = train_model(params.with_overrides({"trainer.checkpointer": _SAVE_EVERY_STEP}), run, recover=True)
    return _result(model, json.loads((run / METRICS_NAME).read_text()), run)


def _train_built(build: TrainerFactory, run: Path) -> dict[str, Any]:
    run.mkdir(parents=True, exist_ok=True)
    trainer = build(str(run))
    if trainer.checkpointer is None:
        raise ValueError("The trainer has no checkpointer. Pass the run directory to it as serialization_dir.")
    for name, value in _SAVE_EVERY_STEP.items():
        setattr(trainer.checkpointer, name, value)
    return _result(trainer.model, trainer.train(), run)


def _result(model: torch.nn.Module, metrics: Metrics, run: Path) -> dict[str, Any]:
    # The best weights may date from before the resume, so the last ones are compared too.
    last = _checkpoints(run)[-1] / WEIGHTS_NAME
    epochs = {path.name: repeatable_metrics(json.loads(path.read_text())) for path in run.glob(_EPOCH_REPORTS)}
    return {
        "last weights": read_weights(last) if last.exists() else {},
        "best weights": {name: tensor.clone() for name, tensor in model.state_dict().items()},
        "metrics": repeatable_metrics(metrics),
        **epochs,
    }


def _checkpoints(run: Path) -> list[Path]:
    return sorted((run / CHECKPOINTS_NAME).glob("step_*[0-9]"), key=_step)


def _step(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step_"))


def _copy_as_if_killed(run: Path, checkpoint: Path, target: Path) -> None:
    shutil.copytree(run, target, ignore=shutil.ignore_patterns(CHECKPOINTS_NAME, ARCHIVE_NAME, METRICS_NAME))
    shutil.copytree(checkpoint, target / CHECKPOINTS_NAME / checkpoint.name)
    for report in target.glob(_EPOCH_REPORTS):
        if json.loads(report.read_text())["step"] > _step(checkpoint):
            report.unlink()
