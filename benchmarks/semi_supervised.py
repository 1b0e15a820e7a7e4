"""Compares semi-supervised training with the plain trainer on the same labels, over three seeds.

    python benchmarks/semi_supervised.py banking77 ../shared/data --test
    python benchmarks/semi_supervised.py ewt ../shared/data --test

Without --test it scores the validation data, which is how settings are chosen. A seed decides both the split of the
data and the training. All methods have the same model, moving average and number of epochs over the labelled data.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import mean, stdev
from tempfile import TemporaryDirectory

from allentrain.common import Params
from allentrain.experiments import train_model
from allentrain.predictors import Predictor

TRAINER = {"moving_average": {"decay": 0.99}, "checkpointer": None, "enable_default_callbacks": False}


def buckets(batch_size, **keys):
    return {"batch_sampler": {"type": "bucket", "batch_size": batch_size, "padding_noise": 0.3}, **keys}


def semi_supervised(objective, **keys):
    """Overrides. The unlabelled loader is as long as the labelled one, so no labelled batch is repeated."""
    return {
        f"trainer.{key}": value for key, value in {"type": "semi_supervised", "objective": objective, **keys}.items()
    }


class Banking77:
    """Of each intent's training examples, 10% keep their label, 10% validate, and 80% are unlabelled."""

    def __init__(self, data):
        self.folder = data / "banking77"
        self.config = {
            "dataset_reader": {
                "type": "csv",
                "label_column": "category",
                "token_indexers": {"tokens": {"type": "single_id", "lowercase_tokens": True}},
            },
            "model": {
                "type": "basic_classifier",
                "text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 64}}, "token_dropout": 0.2},
                "seq2vec_encoder": {"type": "bag_of_embeddings", "embedding_dim": 64},
                "dropout": 0.3,
            },
            "data_loader": buckets(64, batches_per_epoch=60),
            "validation_data_loader": buckets(256),
            "trainer": {
                "optimizer": {"type": "adam", "lr": 0.005},
                "num_epochs": 20,
                "validation_metric": "+accuracy",
                **TRAINER,
            },
        }
        self.unlabelled_loader = buckets(256, batches_per_epoch=60)
        schedule = {"warmup_epochs": 2, "ramp_epochs": 2}
        self.methods = {
            "supervised": {},
            "pseudo_labels": semi_supervised({"type": "pseudo_labels"}, **schedule),
            "mean_teacher": semi_supervised({"type": "mean_teacher"}, **schedule),
        }

    def write_splits(self, seed, folder):
        with (self.folder / "train.csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        by_intent, random = defaultdict(list), Random(seed)
        for row in rows:
            by_intent[row[1]].append(row)
        splits = {"train": [header], "validation": [header], "unlabelled": [["text"]]}
        for rows in by_intent.values():
            random.shuffle(rows)
            tenth = round(len(rows) / 10)
            splits["train"] += rows[:tenth]
            splits["validation"] += rows[tenth : 2 * tenth]
            splits["unlabelled"] += [[text] for text, _ in rows[2 * tenth :]]
        for name, rows in splits.items():
            with (folder / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        return {name: folder / f"{name}.csv" for name in splits} | {"test": self.folder / "test.csv"}

    def scores(self, metrics, run, path):
        return {"accuracy": 100 * metrics["test_accuracy"]}


class Ewt:
    """The documents of the dev files are dealt out: 45% keep their labels, 20% validate, and 35% are unlabelled."""

    def __init__(self, data):
        self.data = data
        self.allowed = {
            "B-PER": ["PROPN"],
            "I-PER": ["PROPN", "PUNCT"],
            "B-LOC": ["PROPN", "ADJ"],
            "I-LOC": ["PROPN", "PART", "NOUN"],
            "B-ORG": ["PROPN", "ADJ"],
            "I-ORG": ["PROPN", "ADJ", "ADP", "PUNCT", "PART"],
        }
        characters = {
            "type": "character_encoding",
            "embedding": {"embedding_dim": 16},
            "encoder": {"type": "cnn", "embedding_dim": 16, "num_filters": 32, "ngram_filter_sizes": [3]},
        }
        self.config = {
            "dataset_reader": {
                "type": "conll_columns",
                "tag_columns": {"pos": 1, "ner": 2},
                "token_indexers": {
                    "tokens": {"type": "single_id", "lowercase_tokens": True},
                    "characters": "characters",
                },
            },
            # Words that only the unlabelled data has would get vectors that no label ever trains.
            "datasets_for_vocab_creation": ["train"],
            "model": {
                "type": "multitask",
                "backbone": {
                    "text_field_embedder": {
                        "token_embedders": {"tokens": {"embedding_dim": 32}, "characters": characters}
                    },
                    "encoder": {"type": "lstm", "input_size": 64, "hidden_size": 48, "bidirectional": True},
                    "dropout": 0.2,
                    "word_dropout": 0.25,
                },
                "heads": {"pos": {"type": "tagger"}, "ner": {"type": "tagger", "label_encoding": "BIO"}},
            },
            "data_loader": buckets(32, batches_per_epoch=60),
            "validation_data_loader": buckets(64),
            "trainer": {
                "optimizer": {"type": "adam", "lr": 0.01},
                "num_epochs": 15,
                "validation_metric": "+ner_f1-measure-overall",
                **TRAINER,
            },
        }
        self.unlabelled_loader = buckets(32, batches_per_epoch=60)
        rules = [{"task": "ner", "tag": tag, "implies": "pos", "allowed": each} for tag, each in self.allowed.items()]
        self.methods = {
            "supervised": {},
            "constraints": semi_supervised(
                {"type": "constraints", "rules": rules, "optimizer": {"type": "sgd", "lr": 0.3}}, warmup_epochs=3
            ),
        }

    def documents(self, split):
        """Sentences of (word, POS tag, entity tag). The few that the two files split differently are left out."""
        pos = read_sentences(self.data / f"ud_en_ewt/en_ewt-ud-{split}.conllu", 3)
        entities = read_sentences(self.data / f"uner_en_ewt/en_ewt-ud-{split}.iob2", 2)
        documents = defaultdict(list)
        for name, (words, tags) in pos.items():
            if name in entities and entities[name][0] == words:
                documents[name.rpartition("-")[0]].append(list(zip(words, tags, entities[name][1], strict=True)))
        return list(documents.values())

    def write_splits(self, seed, folder):
        documents = self.documents("dev")
        Random(seed).shuffle(documents)
        first, second = round(0.45 * len(documents)), round(0.65 * len(documents))
        splits = {
            "train": documents[:first],
            "validation": documents[first:second],
            "unlabelled": [[[row[:1] for row in rows] for rows in each] for each in documents[second:]],
            "test": self.documents("test"),
        }
        for name, documents in splits.items():
            sentences = ("".join("\t".join(row) + "\n" for row in rows) for each in documents for rows in each)
            (folder / f"{name}.conll").write_text("\n".join(sentences))
        return {name: folder / f"{name}.conll" for name in splits}

    def scores(self, metrics, run, path):
        """Violations are counted from the archive's predictions, and not by the objective."""
        sentences = [[line.split("\t") for line in each.splitlines()] for each in path.read_text().split("\n\n")]
        predictions = Predictor.from_path(run).predict_batch_json(
            [{"tokens": [row[0] for row in rows]} for rows in sentences]
        )
        pairs = [pair for each in predictions for pair in zip(each["pos_tags"], each["ner_tags"], strict=True)]
        return {
            "entity_f1": 100 * metrics["test_ner_f1-measure-overall"],
            "pos_accuracy": 100 * metrics["test_pos_accuracy"],
            "violations": self.count_violations(pairs),
            "entity_tokens": sum(entity != "O" for _, entity in pairs),
            "violations_in_gold": self.count_violations(row[1:] for rows in sentences for row in rows),
        }

    def count_violations(self, pairs):
        return sum(entity != "O" and pos not in self.allowed[entity] for pos, entity in pairs)


def read_sentences(path, tag_column):
    """The words and tags of each sentence, by its `sent_id`."""
    sentences = {}
    for line in path.read_text().splitlines():
        cells = line.split("\t")
        if line.startswith("# sent_id"):
            words, tags = sentences[line.split()[-1]] = ([], [])
        elif cells[0].isdecimal():
            words.append(cells[1])
            tags.append(cells[tag_column])
    return sentences


def score(task, method, seed, split, overrides):
    with TemporaryDirectory() as name:
        paths, run = task.write_splits(seed, Path(name)), Path(name) / "run"
        config = task.config | {
            "train_data_path": str(paths["train"]),
            "validation_data_path": str(paths["validation"]),
            "test_data_path": str(paths[split]),
            "evaluate_on_test": True,
            "random_seed": seed,
        }
        if method != "supervised":
            config["unlabelled_data_path"] = str(paths["unlabelled"])
            config["unlabelled_data_loader"] = task.unlabelled_loader
        train_model(Params(config).with_overrides(task.methods[method]).with_overrides(overrides), run)
        metrics = json.loads((run / "metrics.json").read_text())
        return task.scores(metrics, run, paths[split]) | {"best_epoch": metrics["best_epoch"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["banking77", "ewt"])
    parser.add_argument("data", type=Path, help="the folder that holds banking77, ud_en_ewt and uner_en_ewt")
    parser.add_argument("--test", action="store_true", help="score the test data, not the validation data")
    parser.add_argument("--methods", nargs="+", help="by default, all of the task's")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("-o", "--overrides", default="")
    arguments = parser.parse_args()
    task = {"banking77": Banking77, "ewt": Ewt}[arguments.task](arguments.data)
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
