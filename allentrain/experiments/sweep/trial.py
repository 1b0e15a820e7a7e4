"""One setting of a sweep, and the process that trains it."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from allentrain.common import JsonDict, Params
from allentrain.common.config.credentials import given_variables
from allentrain.common.config.registrable import modules_with_components
from allentrain.common.file_utils import read_json_object
from allentrain.distributed.placement import without_launcher
from allentrain.experiments.experiment import DEFAULT_SEED
from allentrain.experiments.runs.directory import LOCK_NAME
from allentrain.experiments.runs.reading import Run, score_of, signed_metrics

CONFIG_NAME = "trial.json"
ERRORS_NAME = "errors.log"
# Anyone on the machine can read a command line, and these overrides have the credentials.
_OVERRIDES_VARIABLE = "ALLENTRAIN_TRIAL_OVERRIDES"
_OVERRIDES_FROM_ENVIRONMENT = f"std.parseJson(std.extVar('{_OVERRIDES_VARIABLE}'))"


@dataclass
class Trial:
    """`reporter` is Optuna's own object. A trial that is resumed has none, and so is not pruned."""

    number: int
    config: Params
    folder: Path
    reporter: Any = None
    scores: list[float] = field(default_factory=list)
    process: "subprocess.Popen[bytes] | None" = None
    _reported_epochs: int = 0
    _is_hopeless: bool = False

    @property
    def run(self) -> Run:
        """That of the first seed which has no score yet."""
        return Run(self.folder / f"seed_{len(self.scores)}")

    def start(self, threads: int) -> None:
        """In a process of its own, so that not even a crash can end the sweep."""
        self.run.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.run.path / LOCK_NAME):  # A run that has outlived a killed sweep is left to finish.
            self.config.to_file(self.folder / CONFIG_NAME)
        with (self.folder / ERRORS_NAME).open("wb") as errors:
            environment = self._environment(threads)
            self.process = subprocess.Popen(self._command(), stdout=subprocess.DEVNULL, stderr=errors, env=environment)

    def _command(self) -> list[str]:
        plugins = [module for module in modules_with_components() if not module.startswith(("allentrain.", "torch."))]
        return [
            *(sys.executable, "-m", "allentrain", "train", str(self.folder / CONFIG_NAME)),
            *("-s", str(self.run.path), "--recover", "-o", _OVERRIDES_FROM_ENVIRONMENT),
            *(f"--include-package={module}" for module in plugins),
        ]

    def _environment(self, threads: int) -> dict[str, str]:
        first_seed = self.config.params.get("random_seed", DEFAULT_SEED)
        seed = None if first_seed is None else first_seed + len(self.scores)
        return {
            "OMP_NUM_THREADS": str(threads),
            **without_launcher(),
            "PYTHONPATH": os.pathsep.join(sys.path),
            **given_variables,
            _OVERRIDES_VARIABLE: json.dumps(self._sections_with_credentials() | {"random_seed": seed}),
        }

    def _sections_with_credentials(self) -> JsonDict:
        whole = json.loads(json.dumps(self.config.params, default=os.fspath))
        stored = read_json_object(self.folder / CONFIG_NAME)
        return {key: section for key, section in whole.items() if section != stored[key]}

    def should_prune(self) -> bool:
        if self.reporter is None or self.scores:
            return False
        while (path := self.run.path / f"metrics_epoch_{self._reported_epochs}.json").exists():
            score = self.score(read_json_object(path), "validation_")
            if score is not None:
                self.reporter.report(score, self._reported_epochs)
            self._reported_epochs += 1
            self._is_hopeless = self._is_hopeless or self.reporter.should_prune()
        return self._is_hopeless

    def score(self, metrics: JsonDict, prefix: str) -> float | None:
        return score_of(metrics, signed_metrics(self.config.params), prefix)

    def stop(self) -> None:
        if self.process is not None:
            self.process.send_signal(signal.SIGTERM)
            self.process.wait()
