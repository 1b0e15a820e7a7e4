"""The tasks on Banking77."""

import csv
from collections import defaultdict
from pathlib import Path
from random import Random

from allentrain.data import Vocabulary
from allentrain.experiments import Experiment

from .task import QUIET, TRAINER, Task, buckets, semi_supervised, shipped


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
        self.config["trainer"]["optimizers"]["inner"]["optimizer"]["lr"] = 8.0
        self.config["trainer"]["optimizers"]["outer"]["optimizer"]["lr"] = 1.0
        self.methods = {
            "untrained": {"trainer.num_epochs": 0},
            "joint": {"trainer.num_epochs": 0, "joint_lr": 3.0},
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
        model = experiment.build_model(vocab)
        experiment.index_scored_data(vocab, model)
        trainer = experiment.build_trainer(model)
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
