"""On one GPU: the GPU tests, every shipped config, and allentrain against the Transformers Trainer and Lightning.

    python benchmarks/gpu.py ../shared [--only bert_short predict] [--frameworks allentrain]

It runs the checkout that it lies in, which need not be installed. Weights are random, and nothing is downloaded.

    tests           Those that are marked `gpu`
    configs         A few steps of each config in training_config, with tiny pretrained models
    bert_short      BERT-base in bf16, for two epochs of Banking77 in batches of 32
    bert_long       The same on texts as long as film reviews, for few steps and with no checkpoints
    tag_lstm_crf    The workload, in fp32
    classify_cnn    The workload, in fp32
    predict         BERT-base in bf16 on short texts, against a batched `pipeline`

A step's time is the mean over the last epoch, with its data loading.
The exit status is 1 if a job failed or was left out.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import corpora
from harness import PEERS, Failed, Harness, median_of, read_metrics

ROOT = Path(__file__).resolve().parent.parent
OURS = "allentrain"
CHECKS = {
    "tests": ["tests/gpu", "tests/modules/test_packed.py"],
    "configs": ["tests/experiments/test_shipped_configs.py"],
}
TRAINERS = [OURS, "trainer", "lightning"]
FRAMEWORKS_OF = {
    "bert_short": TRAINERS,
    "bert_long": TRAINERS,
    "tag_lstm_crf": TRAINERS,
    "classify_cnn": TRAINERS,
    "predict": [OURS, "pipeline"],
}
JOBS = [*CHECKS, *FRAMEWORKS_OF]
FRAMEWORKS = [*TRAINERS, "pipeline"]
STEP_PHASES = ["data", "forward", "backward", "update", "other"]


class Scale(NamedTuple):
    bert: str
    hidden_size: int
    precision: str
    long_texts: int
    inputs: int
    workers: int


FULL = Scale("base", hidden_size=768, precision="bf16", long_texts=1600, inputs=50_000, workers=8)
REHEARSAL = Scale("tiny", hidden_size=32, precision="fp32", long_texts=32, inputs=200, workers=0)


class Bench(Harness):
    def __init__(self, options):
        self.options = options
        self.scale = REHEARSAL if options.rehearse else FULL
        self.start = time.monotonic()
        self.has_failed = False
        variables = {
            "PYTHONPATH": os.pathsep.join([str(ROOT), *map(os.path.abspath, _own_python_path())]),
            # An image's packages may be read-only, and have no bytecode.
            "PYTHONPYCACHEPREFIX": str(options.work.resolve() / "bytecode"),
            "PYTHONUNBUFFERED": "1",
            "HF_HUB_OFFLINE": "1",
            "SHARED": str(options.shared.resolve()),
            "CUDA_VISIBLE_DEVICES": "" if options.rehearse else _first_gpu(),
        }
        super().__init__(options.shared / "workloads", options.work, variables)

    def seconds_allowed(self):
        left = self.options.minutes * 60 - (time.monotonic() - self.start)
        if left <= 0:
            raise Failed("It was left out, as the time is up.")
        return min(left, self.options.timeout)

    def attempt(self, title, function, *arguments):
        """Gives None after a failure, which is shown and does not stop the other jobs."""
        try:
            return function(*arguments)
        except Failed as failure:
            self.has_failed = True
            print(f"\nFAILED {title}: {failure}\n")
            return None

    def prepare_and_check(self):
        """All that is not timed runs side by side."""
        checks = [job for job in CHECKS if job in self.options.only]
        compared = [job for job in FRAMEWORKS_OF if job in self.options.only]
        frameworks = {name for job in compared for name in self.frameworks_of(job)}
        with ThreadPoolExecutor(self.scale.workers or 1) as pool:
            tasks = [pool.submit(self.attempt, job, self.check, job) for job in checks]
            tasks += [pool.submit(self.attempt, f"{name}'s warm-up", self.warm_up, name) for name in frameworks]
            if compared:
                tasks.append(pool.submit(self.attempt, "the inputs", self.write_inputs))
        for task in tasks:
            task.result()
        print(f"The checks and the preparation took {time.monotonic() - self.start:.0f} s.\n")

    def warm_up(self, name):
        if name == OURS:
            self.measure(sys.executable, "-m", "compileall", "-q", ROOT / OURS, log_name="compile")
        self.measure(sys.executable, PEERS / "warm_up.py", name, log_name=f"warm_up_{name}")

    def write_inputs(self):
        data = self.work / "data"
        self.measure(sys.executable, self.workloads / "prepare.py", data, log_name="data")
        texts = data / "classify.train"
        corpora.write_long_texts(texts, self.work / "long_data", self.scale.long_texts)
        self.measure(sys.executable, PEERS / "random_bert.py", texts, self.work / "encoder", self.scale.bert)
        if self.options.rehearse:
            corpora.shorten(data, 64)

    def check(self, job):
        pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
        options = ["-m", "gpu", "-n", self.scale.workers, "--basetemp", self.work / job]
        self.measure(*pytest, *options, *CHECKS[job], log_name=job, variables={"OMP_NUM_THREADS": "1"}, folder=ROOT)
        summary = (self.work / f"{job}.log").read_text().splitlines()[-1]
        if "passed" not in summary and not self.options.rehearse:
            raise Failed(f"No test ran, so torch may see no GPU: {summary}")
        print(f"{job}: {summary}")

    def frameworks_of(self, job):
        return [name for name in FRAMEWORKS_OF[job] if name in self.options.frameworks]

    def train_bert(self, name, job, **more_overrides):
        overrides = {
            "dataset_reader.tokenizer.max_length": 512,
            "model.seq2vec_encoder.embedding_dim": self.scale.hidden_size,
            "trainer.num_epochs": 2,
            "trainer.precision": self.scale.precision,
            "trainer.replay": self.options.replay,
        }
        variables = {}
        if job == "bert_long":
            overrides["trainer.checkpointer"] = None
            variables["DATA"] = str(self.work / "long_data")
        overrides |= more_overrides
        return self.train(name, job, self.scale.precision, "classify_transformer", overrides, variables)

    def predict(self, name):
        inputs = self.inputs("classify", self.scale.inputs)
        output = self.work / "predictions.jsonl"
        if name == OURS:
            run = self.run_folder(OURS, "predict")
            if not (run / "metrics.json").exists():
                self.train_bert(OURS, "predict", debug={"trial_run": True})
            command = [*self.programs[OURS], "predict", run, inputs, "--silent", "--output-file", output]
        else:
            command = [sys.executable, PEERS / "with_pipeline.py", inputs, output, self.scale.precision]
        result = self.measure(*command, log_name=f"predict_{name}")
        count = len(output.read_bytes().splitlines())
        output.unlink()
        if count != self.scale.inputs:
            raise Failed(f"It made {count} predictions for {self.scale.inputs} inputs.")
        return result

    def run(self, job, name):
        if job == "predict":
            return self.predict(name)
        if job.startswith("bert"):
            result = self.train_bert(name, job)
        else:
            result = self.train(name, job, overrides={"trainer.replay": self.options.replay})
        run = self.run_folder(name, job)
        step_seconds = _our_step_seconds(run) if name == OURS else read_metrics(run)["step_seconds"]
        return result._replace(step_milliseconds=1000 * step_seconds)

    def compare(self, job):
        ours = None
        for name in self.frameworks_of(job):
            result = self.attempt(f"{job} with {name}", self.median_run, job, name)
            if result is None:
                continue
            run = self.run_folder(name, job)
            phases = _phases(run) if name == OURS and job != "predict" else ""
            if name == OURS:
                ours = result
            print(_row(job, name, result, ours, phases))
            if name != OURS:  # A peer's run of BERT takes gigabytes.
                shutil.rmtree(run, ignore_errors=True)
        if job == "bert_short" and ours:
            self.keep_for_predict(self.run_folder(OURS, job))

    def median_run(self, job, name):
        return median_of([self.run(job, name) for _ in range(self.options.repeats)])

    def keep_for_predict(self, run):
        """Spares `predict` the training of an archive of its own."""
        kept = self.run_folder(OURS, "predict")
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(run, kept, ignore=shutil.ignore_patterns("checkpoints"), copy_function=os.link)


def _own_python_path():
    return filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))


def _first_gpu():
    """Given several, the peers would use them all."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


def _our_step_seconds(run):
    last_epoch = read_metrics(run)["epoch"]
    before, after = (read_metrics(run, f"metrics_epoch_{epoch}.json") for epoch in (last_epoch - 1, last_epoch))
    seconds = sum(after[f"seconds_in_{phase}"] - before[f"seconds_in_{phase}"] for phase in STEP_PHASES)
    return seconds / (after["step"] - before["step"])


def _phases(run):
    phases = {name: seconds for name, seconds in read_metrics(run).items() if name.startswith("seconds_in_")}
    return ", ".join(f"{name.removeprefix('seconds_in_')} {seconds:.1f}" for name, seconds in phases.items())


def _row(job, name, result, ours, phases):
    cells = [job, name]
    for figure in ("seconds", "step_milliseconds"):
        value = getattr(result, figure)
        cells.append("" if value is None else f"{value:.1f}")
        cells.append("" if value is None or ours is None else f"{value / getattr(ours, figure):.2f}")
    cells += ["" if result.score is None else f"{result.score:.3f}", phases]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder that holds workloads/ and data/")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "allentrain_gpu"), help="for runs")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="JOB")
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--no-replay", dest="replay", action="store_false", help="we train without CUDA graphs")
    parser.add_argument("--repeats", type=int, default=1, help="a row is the median of so many runs")
    parser.add_argument("--timeout", type=float, default=150, help="the seconds that one process may take")
    parser.add_argument("--minutes", type=float, default=9.7, help="what is not done by then is left out")
    parser.add_argument("--rehearse", action="store_true", help="try this script on the CPU, at tiny sizes")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    bench = Bench(options)
    bench.prepare_and_check()
    print("| Job | Framework | Seconds | Times ours | ms a step | Times ours | Score | Our seconds by phase |")
    print("|---" * 8 + "|")
    for job in FRAMEWORKS_OF:
        if job in options.only:
            bench.compare(job)
    print(f"\nAll took {time.monotonic() - bench.start:.0f} s. The logs are in {bench.work}.")
    sys.exit(bench.has_failed)


if __name__ == "__main__":
    main()
