"""Small generated corpora, and configs and trainers that learn them in a moment."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import torch

from allentrain.common import Params
from allentrain.data import Vocabulary
from allentrain.experiments import Experiment, train_model
from allentrain.models import Model
from allentrain.training import GradientDescentTrainer

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("SHARED", ROOT.parent / "shared"))

MODELS = ["basic_classifier", "simple_tagger", "crf_tagger"]
SIZES = {"train": 29, "dev": 11, "test": 7}
FILLERS = ["the", "a", "we", "saw", "near", "with", "today", "I"]
NAMES = {"PER": ["Ada", "Grace Hopper", "Alan"], "LOC": ["Oslo", "New York", "Rio de Janeiro"]}


def write_corpora(folder):
    """SPLIT.conll and SPLIT.jsonl: sentences of unequal length with one name each, labelled by its kind.

    contrary.jsonl is the training data with the wrong labels, so its loss rises as a model learns.
    """
    random = Random(0)
    for split, size in SIZES.items():
        conll, jsonl = [], []
        for _ in range(size):
            label = random.choice(sorted(NAMES))
            rows = [(word, "O") for word in random.choices(FILLERS, k=random.randint(0, 7))]
            name = [
                (word, f"{'I' if i else 'B'}-{label}") for i, word in enumerate(random.choice(NAMES[label]).split())
            ]
            place = random.randint(0, len(rows))
            rows[place:place] = name
            conll.append("".join(f"{word}\t{tag}\n" for word, tag in rows) + "\n")
            jsonl.append(json.dumps({"text": " ".join(word for word, _ in rows), "label": label}) + "\n")
        (folder / f"{split}.conll").write_text("".join(conll))
        (folder / f"{split}.jsonl").write_text("".join(jsonl))
    swapped = {"PER": "LOC", "LOC": "PER"}
    rows = map(json.loads, (folder / "train.jsonl").read_text().splitlines())
    (folder / "contrary.jsonl").write_text(
        "".join(json.dumps(row | {"label": swapped[row["label"]]}) + "\n" for row in rows)
    )
    return folder


def config(data, model="basic_classifier", overrides=None):
    """A config with no dropout: 29 training instances in batches of 4, so 8 steps in each of 2 epochs."""
    is_tagger = model.endswith("tagger")
    suffix = "conll" if is_tagger else "jsonl"
    embedders = {
        "tokens": {"embedding_dim": 6},
        "characters": {
            "type": "character_encoding",
            "embedding": {"embedding_dim": 4},
            "encoder": {"type": "cnn", "embedding_dim": 4, "num_filters": 2, "ngram_filter_sizes": [2, 3]},
        },
    }
    lstm = {"type": "lstm", "input_size": 10, "hidden_size": 5, "bidirectional": True}
    parts = {"encoder": lstm, "label_encoding": "BIO"} if is_tagger else {"seq2vec_encoder": lstm}
    params = {
        "dataset_reader": {
            "type": "conll" if is_tagger else "text_classification_json",
            "token_indexers": {"tokens": "single_id", "characters": "characters"},
        },
        "train_data_path": str(data / f"train.{suffix}"),
        "validation_data_path": str(data / f"dev.{suffix}"),
        "model": {"type": model, "text_field_embedder": {"token_embedders": embedders}, **parts},
        "data_loader": {"batch_size": 4, "shuffle": True},
        "trainer": {"optimizer": {"type": "adam", "lr": 0.02}, "num_epochs": 2, "cuda_device": -1},
    }
    return Params(params).with_overrides(overrides or {})


def train(params, run, **options):
    """Trains a config, and returns the model and its metrics."""
    model = train_model(params, run, **options)
    return model, json.loads((run / "metrics.json").read_text())


def build_trainer(params, run=None):
    """A config's trainer, ready to train."""
    experiment = Experiment.from_params(params.duplicate(), serialization_dir=run and str(run))
    vocab = experiment.build_vocabulary()
    experiment.index_data(vocab)
    model = experiment.build_model(vocab)
    experiment.index_scored_data(vocab, model)
    return experiment.build_trainer(model)


def allentrain(*arguments, **options):
    """Runs the real program, with one thread."""
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **options.pop("env", {})}
    command = [sys.executable, "-m", "allentrain", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300, **options)


class Line(Model):
    """The loss is the mean of `x * weight`, so the gradient is the mean of `x`, and updates are easy to work out."""

    def __init__(self, size=1):
        super().__init__(Vocabulary())
        self.weight = torch.nn.Parameter(torch.zeros(size))

    def forward(self, x):
        return {"loss": (x @ self.weight).mean()}


def line_trainer(gradients, model=None, trainer=GradientDescentTrainer, **settings):
    """Plain SGD with a rate of 1 for one epoch, in which step i has the gradient `gradients[i]`."""
    batches = [{"x": torch.tensor(gradient, dtype=torch.float32).view(1, -1)} for gradient in gradients]
    defaults = {"optimizer": {"type": "sgd", "lr": 1.0}, "num_epochs": 1, "cuda_device": -1}
    objects = {name: settings.pop(name) for name in ("validation_data_loader", "serialization_dir") if name in settings}
    model = model or Line(batches[0]["x"].size(1))
    return trainer.from_params(defaults | settings, model=model, data_loader=batches, **objects)
