"""Writes what a release stores, for the tests of later ones. Run it with that release: `python write.py OUT.tar.gz`."""

import json
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from allentrain.common import Params
from allentrain.experiments import build_vocab, evaluate_archive, train_model
from allentrain.experiments.sweep.search import sweep
from allentrain.models import load_archive
from allentrain.predictors import Predictor

CONFIG = {
    "dataset_reader": {"type": "csv", "token_indexers": {"tokens": "single_id", "characters": "characters"}},
    "train_data_path": "data.csv",
    "validation_split": 0.25,
    "model": {
        "type": "basic_classifier",
        "text_field_embedder": {
            "token_embedders": {
                "tokens": {"embedding_dim": 4},
                "characters": {
                    "type": "character_encoding",
                    "embedding": {"embedding_dim": 3},
                    "encoder": {"type": "cnn", "num_filters": 2, "ngram_filter_sizes": [2]},
                },
            }
        },
        "seq2vec_encoder": {"type": "lstm", "hidden_size": 3},
    },
    "data_loader": {"batch_size": 4, "shuffle": True},
    "trainer": {
        "optimizer": {"type": "adam", "lr": 0.03},
        "learning_rate_scheduler": {"type": "constant_with_warmup", "num_warmup_steps": 3},
        "moving_average": {"type": "exponential", "decay": 0.5},
        "num_epochs": 3,
        "patience": 5,
        "cuda_device": -1,
    },
}
SPACE = {"trainer.optimizer.lr": [0.03, 0.01]}


def write_all():
    random = Random(0)
    kinds = {"fruit": ["apple", "pear", "plum"], "tool": ["saw", "drill", "file"]}
    rows = [f"{word} {other},{kind}\n" for kind, words in kinds.items() for word in words for other in "abc"]
    # With copies, so that a split by position differs from one by input.
    Path("data.csv").write_text("text,label\n" + "".join(random.choices(rows, k=48)))
    Params(CONFIG).to_file("config.json")
    train_model(Params(CONFIG).duplicate(), "finished")
    train_model(Params(CONFIG).with_overrides({"trainer.max_steps": 13}), "stopped")
    build_vocab(Params(CONFIG).duplicate(), "vocabulary.tar.gz")
    sweep(Params(CONFIG).duplicate(), SPACE, "sweep", trials=1)
    expected = {
        "held_out": evaluate_archive(load_archive("finished"), "data.csv", held_out=True),
        "probabilities": Predictor.from_path("finished").predict("plum saw")["probabilities"],
    }
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "w:gz") as bundle, TemporaryDirectory() as folder, chdir(folder):
        write_all()
        bundle.add(".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
