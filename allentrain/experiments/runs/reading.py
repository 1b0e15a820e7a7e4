"""Reads run directories, finished or not. It never writes to them, so a run may be in progress."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

from allentrain.archives.file_names import CONFIG_NAME, RECORD_NAME
from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.file_utils import PathOrUrl, cached_path, read_json_object
from allentrain.experiments.runs.data_identity import identity_of
from allentrain.experiments.runs.file_names import METRICS_NAME, is_run
from allentrain.experiments.runs.record import RunRecord
from allentrain.experiments.split_names import data_paths
from allentrain.training.callbacks.step_log import STEP_LOG_NAME

SEED_KEYS = ("random_seed", "numpy_seed", "pytorch_seed")


def signed_metrics(config: JsonDict) -> list[str]:
    """A config's validation metrics, each with its + or -."""
    trainer = config.get("trainer")
    names = trainer.get("validation_metric", "-loss") if isinstance(trainer, dict) else "-loss"
    if isinstance(names, dict):
        return list(names.values())
    return [names] if isinstance(names, str) else list(names)


def score_of(metrics: JsonDict, signed: Iterable[str], prefix: str) -> float | None:
    """Higher is better."""
    total = 0.0
    for name in signed:
        value = metrics.get(prefix + name[1:])
        if not isinstance(value, int | float):
            return None
        total += value if name.startswith("+") else -value
    return total


@dataclass
class Run:
    path: Path

    @cached_property
    def config(self) -> JsonDict:
        return read_json_object(self.path / CONFIG_NAME)

    @cached_property
    def record(self) -> RunRecord:
        """AllenNLP's runs have no checksums, so the paths in their config stand in for those."""
        if (self.path / RECORD_NAME).exists():
            return RunRecord.read(self.path)
        return RunRecord(data_paths(self.config))

    def data_identity(self, kind: str) -> str | None:
        return identity_of(kind, self.config, self.record)

    @property
    def is_finished(self) -> bool:
        return (self.path / METRICS_NAME).exists()

    @cached_property
    def epochs(self) -> list[JsonDict]:
        return sorted(map(read_json_object, self.path.glob("metrics_epoch_*.json")), key=itemgetter("epoch"))

    @cached_property
    def metrics(self) -> JsonDict:
        """The last epoch's, until the run is finished."""
        if self.is_finished:
            return read_json_object(self.path / METRICS_NAME)
        return self.epochs[-1] if self.epochs else {}

    @cached_property
    def log(self) -> list[JsonDict]:
        """The step log, without a line that is still being written."""
        path = self.path / "log" / STEP_LOG_NAME
        return list(map(json.loads, path.read_bytes().split(b"\n")[:-1])) if path.exists() else []

    def curve(self, kind: str, name: str) -> list[tuple[int, Any]]:
        found = ((line["step"], line["values"].get(name)) for line in self.log if line["kind"] == kind)
        return [(step, value) for step, value in found if isinstance(value, int | float)]


def score_names(runs: Iterable[Run]) -> list[str]:
    """The runs' validation metrics without their signs, and the loss."""
    return list(dict.fromkeys([*(name[1:] for run in runs for name in signed_metrics(run.config)), "loss"]))


def find_runs(folders: Iterable[PathOrUrl]) -> list[Run]:
    """At any depth."""
    runs: dict[Path, Run] = {}
    for root in folders:
        found = []
        for folder, inner, _ in os.walk(cached_path(root)):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            if is_run(Path(folder)):
                found.append(Path(folder))
                inner.clear()
        if not found:
            raise DataError("there is no run directory here.", root)
        runs |= {path.resolve(): Run(path) for path in found}
    return list(runs.values())
