"""Kills `allentrain train` with SIGKILL at random moments, and checks that it always recovers to the same result.

Starting the program takes longer than this training does, so each run is killed several times. A kill is aimed at a
phase, at a random time; the phase that it hit is then read from what the dead process left in the run directory.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

from allentrain.models import load_archive
from allentrain.testing import assert_same, repeatable_metrics
from allentrain.training.checkpoints.state_files import read_state

KILLS_PER_RUN = 10
# The phase of a process is the first of these whose file it has written, and is start-up if there is none.
TRACES = [
    ("exit", "metrics.json"),
    ("archiving", ".archive-*"),
    ("retention", "checkpoints/removed.partial"),
    ("save", "checkpoints/step_*.partial"),
    ("training", "config.json"),
    ("start-up", "vocabulary/meta.json"),
    ("vocabulary", "vocabulary/*.txt"),
]
BEFORE_TRAINING = ("start-up", "vocabulary")


def write_experiment(folder: Path) -> Path:
    """72 steps in 3 epochs, with every kind of state that a checkpoint holds, and a save after every third."""
    random = Random(0)
    for name, size in {"train": 750, "dev": 64}.items():
        with (folder / f"{name}.jsonl").open("w") as file:
            for _ in range(size):
                label = random.choice("abc")
                words = [label, *(f"w{random.randrange(20_000)}" for _ in range(random.randint(3, 20)))]
                print(json.dumps({"text": " ".join(words), "label": label}), file=file)
    config = {
        "dataset_reader": {"type": "text_classification_json"},
        "train_data_path": str(folder / "train.jsonl"),
        "validation_data_path": str(folder / "dev.jsonl"),
        "model": {
            "type": "basic_classifier",
            "text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 32}}},
            "seq2vec_encoder": {"type": "lstm", "input_size": 32, "hidden_size": 16},
            "dropout": 0.3,
        },
        "data_loader": {"batch_size": 16, "shuffle": True},
        "trainer": {
            "num_epochs": 3,
            "cuda_device": -1,
            "optimizer": {"type": "adam", "lr": 0.01},
            "num_gradient_accumulation_steps": 2,
            "learning_rate_scheduler": {"type": "linear_with_warmup", "warmup_steps": 10},
            "moving_average": {"decay": 0.9},
            "validation_schedule": {"every_epochs": 0.5},
            "checkpointer": {"save_every_num_batches": 3},
        },
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


class Life:
    """One process of `allentrain train --recover`."""

    def __init__(self, config: Path, run: Path) -> None:
        self.run, self.log = run, run.with_suffix(".stderr")
        self.saved_step = max(saved_steps(run), default=None)
        command = [sys.executable, "-m", "allentrain", "train", config, "-s", run, "--recover"]
        with self.log.open("w") as log:
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, env=environment)
        # By the clock of the file system, which the traces are dated by.
        self.born = self.log.stat().st_ctime_ns

    def phase(self) -> str:
        for phase, pattern in TRACES:
            with suppress(FileNotFoundError):
                if any(path.stat().st_ctime_ns > self.born for path in self.run.glob(pattern)):
                    return phase
        return "start-up"

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def wait_for_training(self) -> None:
        while self.is_alive() and self.phase() in BEFORE_TRAINING:
            time.sleep(0.02)

    def freeze_in(self, phase: str, random: Random) -> None:
        """Leaves the process stopped inside that phase, unless the phase was missed."""
        while self.is_alive() and (phase != "vocabulary" or self.phase() in BEFORE_TRAINING):
            # Saves are long and many, so rare looks spread the kills over all their parts.
            time.sleep(random.uniform(0, 0.03 if phase == "save" else 0.002))
            if self.phase() == phase:
                os.kill(self.process.pid, signal.SIGSTOP)
                os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if self.phase() == phase:
                    return
                os.kill(self.process.pid, signal.SIGCONT)

    def end(self) -> bool:
        """Waits for the process, and checks that it resumed from the last save. Tells whether it was killed."""
        status, log = self.process.wait(), self.log.read_text()
        is_wrong = status not in (0, -signal.SIGKILL) or "damaged" in log
        if self.saved_step is not None and self.phase() not in BEFORE_TRAINING:
            is_wrong |= f"Resuming from step {self.saved_step}," not in log
        if is_wrong:
            sys.exit(f"{self.run} did not recover from step {self.saved_step}. Exit status {status}:\n{log}")
        return status != 0


def saved_steps(run: Path) -> list[int]:
    return [int(path.name.removeprefix("step_")) for path in run.glob("checkpoints/step_*[0-9]")]


def result(run: Path) -> dict[str, object]:
    last = read_state(run / "checkpoints" / f"step_{max(saved_steps(run))}")
    return {
        "archived weights": load_archive(run).model.state_dict(),
        "last weights": last["weights"],
        "optimizer and schedule": last["optimizations"],
        "moving average": last["parts"]["moving_average"],
        **{path.name: repeatable_metrics(json.loads(path.read_text())) for path in run.glob("metrics*.json")},
    }


def plan(kills: int, random: Random) -> list[str]:
    """The phases to aim at in one run. Short plans too have a save among them."""
    aims = ["save", "training", random.choice(BEFORE_TRAINING), "archiving"]
    aims += random.choices(["training", "save", "retention", "start-up"], [9, 7, 3, 1], k=kills)
    return sorted(aims[:kills], key=lambda aim: (aim != "vocabulary", aim == "archiving", random.random()))


def kill(life: Life, aim: str, delay: float, random: Random) -> None:
    if aim not in BEFORE_TRAINING:
        life.wait_for_training()
    if aim != "vocabulary":
        time.sleep(delay)
    if aim not in ("start-up", "training"):
        life.freeze_in(aim, random)
    life.process.kill()


def kill_and_resume(folder: Path, kills: int, random: Random) -> dict[str, object]:
    config, start = write_experiment(folder), time.monotonic()
    unbroken = Life(config, folder / "unbroken")
    unbroken.wait_for_training()
    start_up = time.monotonic() - start
    unbroken.end()
    training = ((unbroken.run / "metrics.json").stat().st_ctime_ns - unbroken.born) / 1e9 - start_up
    expected = result(unbroken.run)
    hits: Counter[str] = Counter()
    runs = 0
    while hits.total() < kills:
        runs += 1
        run = folder / f"run_{runs}"
        for aim in plan(min(KILLS_PER_RUN, kills - hits.total()), random):
            life = Life(config, run)
            longest = start_up if aim == "start-up" else 2 * training / KILLS_PER_RUN
            kill(life, aim, random.uniform(0, longest), random)
            if not life.end() or life.phase() == "exit":  # Too late to count.
                break
            hits[life.phase()] += 1
            print(f"Kill {hits.total()}: {life.phase()}; saved steps {sorted(saved_steps(run))}", file=sys.stderr)
        Life(config, run).end()
        assert_same(result(run), expected, f"{run}: result")
    return {"kills": hits.total(), "by_phase": dict(hits.most_common()), "identical_runs": runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, help="of the aims and the delays; the hits also depend on the machine")
    parser.add_argument("--folder", type=Path, help="a new folder to keep the runs in; by default they are deleted")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.folder:
            args.folder.mkdir(parents=True)
        print(json.dumps(kill_and_resume((args.folder or Path(scratch)).resolve(), args.kills, Random(args.seed))))


if __name__ == "__main__":
    main()
