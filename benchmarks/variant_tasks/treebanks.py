"""The tasks on the English treebanks."""

from collections import defaultdict
from random import Random

from allentrain.predictors import Predictor

from .task import TRAINER, Task, buckets, semi_supervised, shipped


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
                {"type": "constraints", "rules": rules, "optimizer": {"type": "sgd", "lr": 1.0}}, warmup_epochs=3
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
