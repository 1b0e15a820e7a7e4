"""Runs allentrain and each peer in turn on the same work, and prints whole-process times, peak memory and scores.

    pip install -e '.[dev]' -r benchmarks/requirements.txt
    bash ../shared/allennlp/install.sh /tmp/allennlp
    python benchmarks/compare.py ../shared/workloads /tmp/allennlp /tmp/work [--only train:classify_bag batching]

A job is `train:WORKLOAD`, `predict:WORKLOAD`, `evaluate:WORKLOAD` or `batching`. `predict` and `evaluate` use the
archives that `train` left in the work folder. It all runs on the CPU; `gpu.py` is for a GPU.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import corpora
from harness import PEERS, Failed, Harness, median_of

WORKLOADS = ["classify_bag", "classify_cnn", "tag_lstm_crf", "classify_transformer"]
BEST = "classify_transformer_best"
JOBS = [
    *(f"{kind}:{each}" for kind in ("train", "predict", "evaluate") for each in WORKLOADS),
    f"train:{BEST}",
    "batching",
]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# AllenNLP's transformers can read neither safetensors nor the newer tokenizer files.
SAVE_ENCODER = """
import shutil, sys, torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
name, folder = sys.argv[1:]
for file in ("config.json", "vocab.txt", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
    shutil.copy(hf_hub_download(name, file), folder)
torch.save(load_file(f"{folder}/model.safetensors"), f"{folder}/pytorch_model.bin")
"""


class Bench(Harness):
    def __init__(self, options):
        threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(options.threads))
        super().__init__(options.workloads, options.work, threads | {"CUDA_VISIBLE_DEVICES": ""})
        self.options = options
        self.programs["allennlp"] = [options.allennlp / "allennlp"]
        if options.data == "snips":
            corpora.write_snips(self.workloads.parent / "data/snips", self.work / "data")
        else:
            self.measure(sys.executable, self.workloads / "prepare.py", self.work / "data")

    def train_workload(self, name, workload):
        if "transformer" in workload and not (self.work / "encoder/pytorch_model.bin").exists():
            (self.work / "encoder").mkdir(exist_ok=True)
            self.measure(sys.executable, "-c", SAVE_ENCODER, ENCODER, self.work / "encoder")
        if workload != BEST:
            return self.train(name, workload)
        precision = self.options.best_precision
        best = {"data_loader": {"batch_sampler": {"type": "bucket", "batch_size": 32}}, "trainer.precision": precision}
        return self.train(name, BEST, precision, "classify_transformer", best)

    def score(self, name, workload, command):
        archive, output = self.work / f"{name}_{workload}/model.tar.gz", self.work / "output"
        flags = ["--output-file", output, *["--silent", "--use-dataset-reader"] * (command == "predict")]

        def run(count, *more):
            return self.measure(*self.programs[name], command, archive, self.inputs(workload, count), *flags, *more)

        if name == "allentrain":
            return run(self.options.inputs)

        def sized(size):
            # AllenNLP's `evaluate` refuses the flag beside a sampler.
            if command == "evaluate" and "batch_sampler" in (archive.parent / "config.json").read_text():
                return "-o", json.dumps({"data_loader.batch_sampler.batch_size": size})
            return "--batch-size", size

        # Its tagger's own predictor would download a spaCy model, which this input does not need.
        flags += ["--predictor", "text_classifier"] * (command == "predict")
        if command == "predict" and "transformer" in workload:  # Or it looks up word pieces in an empty namespace.
            flags += ["-o", json.dumps({"model.namespace": "tags"})]
        best = min(self.options.batch_sizes, key=lambda size: run(self.options.inputs // 20, *sized(size)))
        print(f"AllenNLP's batch size is {best}.", file=sys.stderr)
        return run(self.options.inputs, *sized(best))

    def batching(self, name):
        path = self.inputs("classify", self.options.sentences, "train")
        config = self.work / "batching.jsonnet"
        config.write_text(
            f"(import '{self.options.workloads.resolve()}/classify_cnn.jsonnet') + {{train_data_path: '{path}'}}"
        )
        python = sys.executable if name == "allentrain" else self.options.allennlp / "bin/python"
        return self.measure(python, PEERS / "batching.py", name, config)

    def run(self, job, name):
        kind, _, workload = job.partition(":")
        if kind == "train":
            return self.train_workload(name, workload)
        return self.batching(name) if kind == "batching" else self.score(name, workload, kind)

    def compare(self, job):
        able = {"allennlp", "lightning", "trainer"} if job.startswith("train") else {"allennlp"}
        if job.endswith(BEST):
            able.remove("allennlp")
        names = ["allentrain", *(each for each in self.options.peers if each in able)]
        rounds = [[self.run(job, name) for name in names] for _ in range(self.options.repeats)]
        medians = [median_of(results) for results in zip(*rounds, strict=True)]
        ours = medians[0]
        for name, result in zip(names, medians, strict=True):
            seconds = f"{result.seconds:.1f} | {result.seconds / ours.seconds:.2f}"
            memory = f"{result.megabytes:.0f} | {result.megabytes / ours.megabytes:.2f}"
            score = "" if result.score is None else f"{result.score:.4f}"
            print(f"| {job} | {name} | {seconds} | {memory} | {score} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", type=Path, help="the folder of the workloads' configs")
    parser.add_argument("allennlp", type=Path, help="the folder that AllenNLP is installed in")
    parser.add_argument("work", type=Path, help="a folder for data and runs")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="JOB")
    parser.add_argument("--data", choices=["workloads", "snips"], default="workloads", help="snips has little padding")
    parser.add_argument("--peers", nargs="*", default=["allennlp", "lightning", "trainer"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--inputs", type=int, default=100_000, help="for predict and evaluate")
    parser.add_argument("--sentences", type=int, default=1_000_000, help="for batching")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32, 128, 512], help="AllenNLP gets its quickest")
    parser.add_argument(
        "--best-precision", choices=["bf16", "fp32"], default="bf16", help="fp32 if the CPU has no bf16"
    )
    bench = Bench(parser.parse_args())
    print("| Job | Framework | Seconds | Times ours | Peak MB | Times ours | Score |\n" + "|---" * 7 + "|")
    for job in bench.options.only:
        bench.compare(job)


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(str(failure))
