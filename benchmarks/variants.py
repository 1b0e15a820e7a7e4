"""Compares each variant of the trainer with its baseline, over three seeds.

    python benchmarks/variants.py TASK ../shared/data --test

Without --test it scores the validation data, which is how settings are chosen. A seed decides both the split of the
data and the training. A task's methods have the same model, and the same passes over the labelled data.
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
from allentrain.data import Vocabulary
from allentrain.experiments import Experiment, train_model
from allentrain.predictors import Predictor

QUIET = {"checkpointer": None, "enable_default_callbacks": False}
TRAINER = {"moving_average": {"decay": 0.99}, **QUIET}


def buckets(batch_size, **keys):
    return {"batch_sampler": {"type": "bucket", "batch_size": batch_size, "padding_noise": 0.3}, **keys}


def semi_supervised(objective, **keys):
    return {
        f"trainer.{key}": value for key, value in {"type": "semi_supervised", "objective": objective, **keys}.items()
    }


class Task:
    """`methods` are overrides of `config`."""

    unlabelled_loader = None

    def scores(self, metrics, run, path):
        return {name: 100 * metrics[f"test_{name}"] for name in self.reported}

    def train(self, params, run):
        train_model(params, run)
        return json.loads((run / "metrics.json").read_text())


def banking_rows(path):
    """The header, and each intent's rows."""
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    by_intent = defaultdict(list)
    for row in rows:
        by_intent[row[1]].append(row)
    return header, by_intent


def write_tables(splits, folder):
    for name, rows in splits.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return {name: folder / f"{name}.csv" for name in splits}


def shipped(name):
    params = Params.from_file(Path(__file__).parent.parent / f"training_config/{name}.jsonnet").params
    return params | {"trainer": params["trainer"] | QUIET}


class Banking77(Task):
    """Of each intent's training examples, 10% keep their label, 10% validate, and 80% are unlabelled."""

    reported = ("accuracy",)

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
        (header, by_intent), random = banking_rows(self.folder / "train.csv"), Random(seed)
        splits = {"train": [header], "validation": [header], "unlabelled": [["text"]]}
        for rows in by_intent.values():
            random.shuffle(rows)
            tenth = round(len(rows) / 10)
            splits["train"] += rows[:tenth]
            splits["validation"] += rows[tenth : 2 * tenth]
            splits["unlabelled"] += [[text] for text, _ in rows[2 * tenth :]]
        return write_tables(splits, folder) | {"test": self.folder / "test.csv"}


class UnseenIntents(Task):
    """Tasks of 5 intents with 5 examples each: 47 intents train, 15 validate and 15 test.

    The baseline makes the same number of updates, on the same kind of batch, with all 47 intents' own labels. Both
    are then adapted to each task in the same way, the baseline from an output layer of zeros.
    """

    reported = ("accuracy",)

    def __init__(self, data):
        self.folder = data / "banking77"
        episodes = {"type": "episodes", "ways": 5, "shots": 5, "batch_size": 25, "queries": 20}
        self.config = shipped("reptile")
        self.config["model"]["text_field_embedder"]["token_embedders"]["tokens"]["embedding_dim"] = 64
        self.config["model"]["seq2vec_encoder"]["embedding_dim"] = 64
        self.config |= {
            "dataset_reader": self.config["dataset_reader"] | {"label_column": "category"},
            # Words of the new intents have vectors, which only the adaptation moves.
            "datasets_for_vocab_creation": ["train", "validation", "test"],
            "data_loader": episodes | {"train_shots": 25, "tasks_per_epoch": 400, "validation_tasks": 50},
        }
        self.config["trainer"] |= {"num_epochs": 5, "adaptation_steps": 30}
        self.config["trainer"]["optimizers"]["inner"]["optimizer"]["lr"] = 3.0
        self.config["trainer"]["optimizers"]["outer"]["optimizer"]["lr"] = 1.0
        self.methods = {
            "untrained": {"trainer.num_epochs": 0},
            "joint": {"trainer.num_epochs": 0, "joint_lr": 1.0},
            "reptile": {},
        }

    def write_splits(self, seed, folder):
        header, by_intent = banking_rows(self.folder / "train.csv")
        intents = Random(seed).sample(sorted(by_intent), 77)
        parts = {"train": intents[:47], "validation": intents[47:62], "test": intents[62:]}
        return write_tables(
            {name: [header, *(row for each in own for row in by_intent[each])] for name, own in parts.items()}, folder
        )

    def train(self, params, run):
        joint_lr = params.pop("joint_lr", None)
        experiment = Experiment.from_params(params.duplicate())
        experiment.index_data(vocab := experiment.build_vocabulary())
        trainer = experiment.build_trainer(experiment.build_model(vocab))
        if joint_lr:
            self.train_jointly(trainer.model, params, joint_lr)
        metrics = trainer.train()
        return metrics | {"test_accuracy": trainer.score_tasks(experiment.loaders["test"], "test")["accuracy"]}

    def train_jointly(self, model, params, lr):
        vocab = Vocabulary()
        vocab.add_tokens_to_namespace(model.vocab.get_token_to_index_vocabulary())
        vocab.add_tokens_to_namespace(banking_rows(Path(params["train_data_path"]))[1], "labels")
        trainer = {"optimizer": {"type": "sgd", "lr": lr}, "max_steps": 5 * 400 * 5, **QUIET}
        trainer["learning_rate_scheduler"] = {"type": "linear_with_warmup", "warmup_steps": 0}
        keys = {key: params.params[key] for key in ("dataset_reader", "train_data_path", "model", "random_seed")}
        joint = Experiment.from_params(keys | {"data_loader": {"batch_size": 25, "shuffle": True}, "trainer": trainer})
        joint.index_data(vocab)
        joint.build_trainer(trained := joint.build_model(vocab)).train()
        model._text_field_embedder.load_state_dict(trained._text_field_embedder.state_dict())
        for parameter in model._classification_layer.parameters():
            parameter.data.zero_()


class Retrieval(Task):
    """Finds the name of a Banking77 query's intent among all 77. A tenth of the training file validates."""

    reported = ("recall@1", "recall@5", "mrr")

    def __init__(self, data):
        self.folder = data / "banking77"
        self.config = shipped("retrieval")
        tower = self.config["model"]["query_encoder"]
        tower["text_field_embedder"]["token_embedders"]["tokens"]["embedding_dim"] = 64
        tower["seq2vec_encoder"]["embedding_dim"] = 64
        self.config["model"]["recall_at"] = [1, 5]
        self.config["data_loader"] |= {"batch_size": 32, "sampled_negatives": 0, "validation_negatives": None}
        self.config["trainer"] |= {"num_epochs": 4, "optimizer": {"type": "adam", "lr": 0.005}}
        self.methods = {"in_batch": {}, "sampled_too": {"data_loader.sampled_negatives": 40}}

    def write_splits(self, seed, folder):
        train, test = (
            [
                [text, intent.replace("_", " ")]
                for rows in banking_rows(self.folder / name)[1].values()
                for text, intent in rows
            ]
            for name in ("train.csv", "test.csv")
        )
        Random(seed).shuffle(train)
        splits = {"train": train[1000:], "validation": train[:1000], "test": test}
        return write_tables({name: [["question", "answer"], *rows] for name, rows in splits.items()}, folder)


class Ewt(Task):
    """The documents of the dev files are dealt out: 45% keep their labels, 20% validate, and 35% are unlabelled."""

    def __init__(self, data):
        self.data = data
        self.allowed = {
            "B-PER": ["PROPN"],
            "I-PER": ["PROPN"],
            "B-LOC": ["PROPN"],
            "I-LOC": ["PROPN"],
            "B-ORG": ["PROPN"],
            "I-ORG": ["PROPN", "ADP", "PUNCT"],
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


class Components(Task):
    """Part-of-speech tags on EWT: 80% of the dev file's sentences train, and the rest validate."""

    reported = ("accuracy", "words_accuracy", "characters_accuracy")

    def __init__(self, data):
        self.data = data
        self.config = shipped("component_wise")
        for tagger in (*self.config["model"]["components"].values(), self.config["model"]["combiner"]):
            del tagger["label_encoding"]
        self.config |= {"data_loader": buckets(32), "vocabulary": {"min_count": {"tokens": 2}}}
        self.config["trainer"] |= {"num_epochs": 6, "validation_metric": "+accuracy"}
        self.methods = {"component_wise": {}}

    def sentences(self, treebank, split):
        path = self.data / f"ud_en_{treebank}/en_{treebank}-ud-{split}.conllu"
        return [
            "".join(f"{word}\t{tag}\n" for word, tag in zip(*each, strict=True))
            for each in read_sentences(path, 3).values()
        ]

    def parts(self, seed):
        sentences = Random(seed).sample(self.sentences("ewt", "dev"), 2001)
        return {"train": sentences[:1600], "validation": sentences[1600:], "test": self.sentences("ewt", "test")}

    def write_splits(self, seed, folder):
        for name, sentences in (parts := self.parts(seed)).items():
            (folder / f"{name}.conll").write_text("\n".join(sentences))
        return {name: folder / f"{name}.conll" for name in parts}


class Domains(Components):
    """A part-of-speech tagger learns from EWT's dev file, sees Atis's training text untagged, and is scored on Atis."""

    reported = ("accuracy",)

    def __init__(self, data):
        self.data = data
        self.config = shipped("gan_domains")
        self.config["dataset_reader"]["reader"]["token_indexers"] = {"tokens": {"lowercase_tokens": True}}
        del self.config["model"]["generator"]["label_encoding"]
        self.config["data_loader"] = {"batch_size": 32, "shuffle": True}
        self.config["trainer"] |= {
            "num_epochs": 3,
            "validation_metric": "+accuracy",
            "optimizer": {"type": "adam", "lr": 0.01},
        }
        self.methods = {"source_only": {"model.weight": 0}, "adversarial": {}}

    def parts(self, seed):
        splits = {
            "source": ("ewt", "dev"),
            "target": ("atis", "train"),
            "validation": ("atis", "dev"),
            "test": ("atis", "test"),
        }
        return {name: self.sentences(*split) for name, split in splits.items()}

    def write_splits(self, seed, folder):
        paths = super().write_splits(seed, folder)
        return paths | {"train": {name: str(paths[name]) for name in ("source", "target")}}


TASKS = {
    "banking77": Banking77,
    "ewt": Ewt,
    "unseen_intents": UnseenIntents,
    "retrieval": Retrieval,
    "components": Components,
    "domains": Domains,
}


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
