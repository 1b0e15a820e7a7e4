"""Compares each variant of the trainer with its baseline, over three seeds.

    python benchmarks/variants.py TASK ../shared/data --test

Without --test it scores the validation data, which is how settings are chosen. A seed decides both the split of the
data and the training. A task's methods have the same model, and the same passes over the labelled data.
"""

import argparse
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

from variant_tasks.intents import Banking77, Retrieval, UnseenIntents
from variant_tasks.treebanks import Components, Domains, Ewt

from allentrain.common import Params

TASKS = {
    "banking77": Banking77,
    "ewt": Ewt,
    "unseen_intents": UnseenIntents,
    "retrieval": Retrieval,
    "components": Components,
    "domains": Domains,
}


def score(task, method, seed, split, overrides):
    with TemporaryDirectory() as name:
        paths, run = task.write_splits(seed, Path(name)), Path(name) / "run"
        config = task.config | {
            "train_data_path": paths["train"] if isinstance(paths["train"], dict) else str(paths["train"]),
            "validation_data_path": str(paths["validation"]),
            "test_data_path": str(paths[split]),
            "evaluate_on_test": True,
            "random_seed": seed,
        }
        if task.unlabelled_loader and method != "supervised":
            config["unlabelled_data_path"] = str(paths["unlabelled"])
            config["unlabelled_data_loader"] = task.unlabelled_loader
        metrics = task.train(Params(config).with_overrides(task.methods[method]).with_overrides(overrides), run)
        return task.scores(metrics, run, paths[split])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--test", action="store_true", help="score the test data, not the validation data")
    parser.add_argument("--methods", nargs="+", help="by default, all of the task's")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("-o", "--overrides", default="")
    arguments = parser.parse_args()
    task = TASKS[arguments.task](arguments.data)
    for method in arguments.methods or task.methods:
        split = "test" if arguments.test else "validation"
        results = [score(task, method, seed, split, arguments.overrides) for seed in arguments.seeds]
        for name in results[0]:
            values = [each[name] for each in results]
            spread = f" ± {stdev(values):.2f}" if len(values) > 1 else ""
            each_seed = ", ".join(f"{value:.2f}" for value in values)
            print(f"{method} on {split}: {name} {mean(values):.2f}{spread} ({each_seed})", flush=True)


if __name__ == "__main__":
    main()
