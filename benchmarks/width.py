"""Times other features through Python, on generated data of one size and of ten times that."""

import json
import time
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from allentrain.common import Params
from allentrain.common.runtime.process import tune_process
from allentrain.experiments import train_model
from allentrain.models import load_archive
from allentrain.predictors import Predictor

RANDOM = Random(0)


def words(count, among=5000):
    return [f"w{RANDOM.randrange(among)}" for _ in range(count)]


def table(texts):
    return "text,label\n" + "".join(f"{' '.join(each)},l{number % 5}\n" for number, each in enumerate(texts))


def tagged(sentences, tags):
    rows = ("".join(f"{word} t{RANDOM.randrange(tags)}\n" for word in words(20)) for _ in range(sentences))
    return "\n".join(rows)


def trees(sentences, length):
    def row(number, word):
        return f"{number}\t{word}\t_\tX\t_\t_\t{number - 1}\tdep\t_\t_\n"

    return "\n".join("".join(row(*each) for each in enumerate(words(length), 1)) for _ in range(sentences))


def spellings(count):
    return "".join(f"{word}\t{' '.join(word)}\n" for word in words(count, 10**6))


TAGS = {"model.label_encoding": None, "trainer.validation_metric": "-loss"}
PLAIN = {"trainer.callbacks": []}
# The config, its overrides, and its data at a scale.
CASES = {
    "Documents of 1,000 and 10,000 words": (
        "sample_classifier",
        {},
        lambda n: table(words(1000 * n) for _ in range(100)),
    ),
    "Vocabularies of 50,000 and 500,000 words": (
        "sample_classifier",
        {},
        lambda n: table([f"w{row}_{each}" for each in range(250 * n)] for row in range(200)),
    ),
    "A CRF with 200 tags, on 50 and 500 sentences": ("sample_tagger", TAGS, lambda n: tagged(50 * n, 200)),
    "The parser, on 100 and 1,000 sentences": (
        "dependency_parser",
        {"datasets_for_labels": []},
        lambda n: trees(100 * n, 20),
    ),
    "Beam search, on 200 and 2,000 words": ("g2p", PLAIN, lambda n: spellings(200 * n)),
}
VARIANTS = ["gan", "multitask", "semi_supervised", "reptile", "component_wise", "retrieval"]


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def train(name, run, overrides):
    params = Params.from_file(f"training_config/{name}.jsonnet", overrides)
    return seconds(train_model, params, run, force=True)


def show(title, small, large):
    print(f"| {title} | {small:.2f} | {large:.2f} |", flush=True)


def main(folder):
    def train_on(name, overrides, make, scale):
        (path := folder / "data").write_text(make(scale))
        paths = {"train_data_path": str(path), "validation_data_path": str(path), "test_data_path": None}
        return train(name, folder / name, overrides | paths | {"evaluate_on_test": False, "trainer.num_epochs": 1})

    train("sample_tagger", folder / "first", {})  # So that nothing is timed with its imports.
    for title, case in CASES.items():
        show(title, *map(partial(train_on, *case), (1, 10)))
    for name in VARIANTS:
        limits = (
            {"trainer.num_epochs": None, "trainer.patience": None, "trainer.max_steps": each} for each in (20, 200)
        )
        show(f"`{name}`, for 20 and 200 steps", *(train(name, folder / name, each) for each in limits))
    large, tagger = folder / "sample_classifier", Predictor.from_path(folder / "first")
    print(f"The archive with 500,000 words loads in {seconds(load_archive, large):.2f} s.")
    every_step = {"trainer.checkpointer.save_every_num_batches": 1, "trainer.num_epochs": 2}
    train("sample_tagger", folder / "saves", every_step)
    metrics = json.loads((folder / "saves/metrics.json").read_text())
    print(f"A small checkpoint takes {1000 * metrics['seconds_in_checkpoint'] / metrics['step']:.0f} ms.")
    latency = min(seconds(tagger.predict, "The Red Cross flew to Oslo on Monday.") for _ in range(100))
    print(f"Tagging one sentence takes {1000 * latency:.1f} ms.")


if __name__ == "__main__":
    tune_process()
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
