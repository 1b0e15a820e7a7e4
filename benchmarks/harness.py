"""What `compare.py` and `gpu.py` share: timing a whole process, and training a workload with any framework."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

PEERS = Path(__file__).resolve().parent / "peers"
SCORE_NAMES = [f"best_validation_{name}" for name in ("f1-measure-overall", "accuracy", "score")]


class Result(NamedTuple):
    seconds: float
    megabytes: float
    score: float | None = None
    step_milliseconds: float | None = None


class Failed(Exception):
    """A process failed, or ran out of time."""


def median_of(results):
    return Result(*(None if None in figures else median(figures) for figures in zip(*results, strict=True)))


def read_metrics(run, name="metrics.json"):
    return json.loads((run / name).read_text())


class Harness:
    def __init__(self, workloads, work, variables):
        self.workloads = workloads.resolve()
        self.work = work.resolve()
        self.work.mkdir(parents=True, exist_ok=True)
        self.programs = {"allentrain": [sys.executable, "-m", "allentrain"]}
        paths = {"DATA": str(self.work / "data"), "ENCODER": str(self.work / "encoder")}
        # Without cached bytecode, each process would compile all that it imports.
        self.environment = os.environ | paths | {"PYTHONDONTWRITEBYTECODE": ""} | variables

    def seconds_allowed(self):
        """For the next process."""
        return threading.TIMEOUT_MAX

    def measure(self, *command, log_name="last", variables=None, folder=None):
        command = list(map(str, command))
        log_path = self.work / f"{log_name}.log"
        allowed = self.seconds_allowed()
        environment = self.environment | (variables or {})
        with log_path.open("w") as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log, process_group=0)
        timer = threading.Timer(allowed, _end_group, [process])
        timer.start()
        try:
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        finally:
            timer.cancel()
            _end_group(process)
        if process.returncode:
            outcome = f"was stopped after {allowed:.0f} s" if seconds >= allowed else "failed"
            raise Failed(f"{' '.join(command)} {outcome}. {log_path} ends:\n{log_path.read_text()[-3000:]}")
        return Result(seconds, usage.ru_maxrss / 1024)

    def run_folder(self, name, workload):
        return self.work / f"{name}_{workload}"

    def train(self, name, workload, precision="fp32", config=None, overrides=None, variables=None):
        """A program trains `config`, by default the workload's own. A peer has the workload in `peers/plain.py`."""
        run = self.run_folder(name, workload)
        shutil.rmtree(run, ignore_errors=True)
        if name in self.programs:
            config_path = self.workloads / f"{config or workload}.jsonnet"
            command = [*self.programs[name], "train", config_path, "-s", run]
            if overrides:
                command += ["-o", json.dumps(overrides)]
        else:
            command = [sys.executable, PEERS / f"with_{name}.py", workload, run, precision]
        result = self.measure(*command, log_name=run.name, variables=variables)
        metrics = read_metrics(run)
        return result._replace(score=next(metrics[key] for key in SCORE_NAMES if key in metrics))

    def inputs(self, workload, count, split="dev"):
        """The split's examples, over and over."""
        kind, separator = ("tag", "\n\n") if workload.startswith("tag") else ("classify", "\n")
        examples = filter(None, (self.work / f"data/{kind}.{split}").read_text().split(separator))
        path = self.work / f"{kind}_{count}"
        with path.open("w") as file:
            file.writelines(example.strip("\n") + separator for example in islice(cycle(examples), count))
        return path


def _end_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
