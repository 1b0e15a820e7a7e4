"""The workloads as PyTorch's, pytorch-crf's and transformers' docs would have them written, for two of the peers."""

import json
import os
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

IGNORED = -100


@dataclass
class Workload:
    """The model returns a dict with `loss` and `predictions`, which `score` compares with the batch's `labels`."""

    model: nn.Module
    train: list
    dev: list
    collate: Callable
    score: Callable
    lr: float
    epochs: int
    batch_size: int = 32
    grad_norm: float = 0.0
    groups_by_length: bool = False
    saves_checkpoints: bool = True


class EpochClock:
    """The mean time of a step in the latest epoch."""

    def start(self):
        self._started = self._now()

    def stop(self, steps):
        self.step_seconds = (self._now() - self._started) / steps

    def _now(self):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()


def write_metrics(run, score, clock):
    metrics = {"best_validation_score": score, "step_seconds": clock.step_seconds}
    Path(run).mkdir(exist_ok=True)
    (Path(run) / "metrics.json").write_text(json.dumps(metrics))


def numbered(items, first=0):
    return {item: number for number, item in enumerate(dict.fromkeys(items), first)}


def padded(rows, fill=0):
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=fill)


def accuracy(predictions, labels):
    return sum(each == label for each, label in zip(predictions, labels, strict=True)) / len(labels)


class Classifier(nn.Module):
    def __init__(self, words, labels, widths):
        super().__init__()
        self.embedding = nn.Embedding(words, 128)
        nn.init.xavier_uniform_(self.embedding.weight)
        self.convolutions = nn.ModuleList(nn.Conv1d(128, 128, width) for width in widths)
        self.dropout = nn.Dropout(0.5 if widths else 0)
        self.output = nn.Linear(128 * max(1, len(widths)), labels)

    def forward(self, input_ids, labels):
        mask, vectors = input_ids > 0, self.embedding(input_ids)
        if self.convolutions:
            features = (
                each(vectors.mT).relu() * mask[:, None, each.kernel_size[0] - 1 :] for each in self.convolutions
            )
            pooled = torch.cat([each.amax(2) for each in features], dim=1)
        else:
            pooled = (vectors * mask.unsqueeze(2)).sum(1) / mask.sum(1, keepdim=True)
        logits = self.output(self.dropout(pooled))
        return {"loss": nn.functional.cross_entropy(logits, labels), "predictions": logits.argmax(1)}


def read_intents():
    train, dev = (
        list(map(json.loads, (Path(os.environ["DATA"]) / f"classify.{each}").open())) for each in ("train", "dev")
    )
    return train, dev, numbered(row["label"] for row in train)


def classify_words(widths, epochs):
    def words_of(row):
        return re.findall(r"\d+|[^\W\d_]+|\S", row["text"].lower())

    def collate(rows):
        ids = padded([row["input_ids"] for row in rows])
        ids = nn.functional.pad(ids, (0, max(0, 3 - ids.size(1))))
        return {"input_ids": ids, "labels": torch.tensor([row["labels"] for row in rows])}

    *splits, labels = read_intents()
    words = numbered((word for row in splits[0] for word in words_of(row)), 2)
    splits = [
        [{"input_ids": [words.get(word, 1) for word in words_of(row)], "labels": labels[row["label"]]} for row in rows]
        for rows in splits
    ]
    model = Classifier(len(words) + 2, len(labels), widths)
    return Workload(model, *splits, collate, accuracy, 0.002, epochs, groups_by_length=bool(widths))


class EncoderClassifier(nn.Module):
    def __init__(self, encoder, labels):
        super().__init__()
        self.encoder = encoder.train()
        self.output = nn.Linear(encoder.config.hidden_size, labels)

    def forward(self, input_ids, attention_mask, labels, token_type_ids=None):
        logits = self.output(self.encoder(input_ids, attention_mask, token_type_ids).last_hidden_state[:, 0])
        return {"loss": nn.functional.cross_entropy(logits, labels), "predictions": logits.argmax(1)}


def classify_transformer(epochs=1, **options):
    from transformers import AutoModel, AutoTokenizer, DataCollatorWithPadding

    *splits, labels = read_intents()
    tokenizer = AutoTokenizer.from_pretrained(os.environ["ENCODER"])
    splits = [
        [
            {"input_ids": ids, "labels": labels[row["label"]]}
            for row, ids in zip(rows, tokenizer([row["text"] for row in rows], truncation=True).input_ids, strict=True)
        ]
        for rows in splits
    ]
    model = EncoderClassifier(AutoModel.from_pretrained(os.environ["ENCODER"]), len(labels))
    return Workload(model, *splits, DataCollatorWithPadding(tokenizer), accuracy, 2e-4, epochs, 32, 1.0, **options)


class Tagger(nn.Module):
    def __init__(self, words, characters, tags):
        from torchcrf import CRF

        super().__init__()
        self.words, self.characters = nn.Embedding(words, 50), nn.Embedding(characters, 16)
        for each in (self.words, self.characters):
            nn.init.xavier_uniform_(each.weight)
        self.convolution = nn.Conv1d(16, 128, 3)
        self.lstm = nn.LSTM(178, 200, 2, batch_first=True, dropout=0.5, bidirectional=True)
        self.dropout, self.output, self.crf = nn.Dropout(0.5), nn.Linear(400, tags), CRF(tags, batch_first=True)

    def forward(self, input_ids, characters, labels):
        mask, letters = input_ids > 0, characters.flatten(0, 1)
        features = self.convolution(self.characters(letters).mT).relu() * (letters[:, None, 2:] > 0)
        vectors = torch.cat([features.amax(2).unflatten(0, mask.shape), self.words(input_ids)], dim=2)
        lengths = mask.sum(1).cpu()
        packed = pack_padded_sequence(self.dropout(vectors), lengths, batch_first=True, enforce_sorted=False)
        logits = self.output(self.dropout(pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]))
        outputs = {"loss": -self.crf(logits, labels.clamp(min=0), mask)}
        if self.training:
            return outputs
        return outputs | {"predictions": padded(self.crf.decode(logits, mask), IGNORED).to(logits.device)}


def entities(sentences):
    """As conlleval reads BIO tags: an I that continues nothing starts an entity."""
    ends = {}
    for number, tags in enumerate(sentences):
        for position, (previous, tag) in enumerate(pairwise(["O", *tags])):
            if tag == "O":
                continue
            if tag.startswith("B") or tag[2:] != previous[2:]:
                entity = (number, position, tag[2:])
            ends[entity] = position
    return set(ends.items())


def f1_score(predictions, labels):
    predicted, gold = entities(predictions), entities(labels)
    return 2 * len(predicted & gold) / (len(predicted) + len(gold))


def tag_lstm_crf():
    def read(split):
        blocks = (Path(os.environ["DATA"]) / f"tag.{split}").read_text().split("\n\n")
        return [[line.split() for line in block.split("\n") if line] for block in blocks if block.strip()]

    def collate(rows):
        ids, width = (
            padded([row["input_ids"] for row in rows]),
            max(3, *(len(word) for row in rows for word in row["characters"])),
        )
        letters = [[word + [0] * (width - len(word)) for word in row["characters"]] for row in rows]
        return {
            "input_ids": ids,
            "characters": padded(letters),
            "labels": padded([row["labels"] for row in rows], IGNORED),
        }

    def score(*sides):
        return f1_score(*([[names[each] for each in row if each != IGNORED] for row in side] for side in sides))

    splits = read("train"), read("dev")
    lines = [line for sentence in splits[0] for line in sentence]
    words, characters = (
        numbered((line[0].lower() for line in lines), 2),
        numbered("".join(line[0] for line in lines), 2),
    )
    names = list(tags := numbered(line[3] for line in lines))
    splits = [
        [
            {
                "input_ids": [words.get(line[0].lower(), 1) for line in sentence],
                "characters": [[characters.get(each, 1) for each in line[0]] for line in sentence],
                "labels": [tags[line[3]] for line in sentence],
            }
            for sentence in sentences
        ]
        for sentences in splits
    ]
    return Workload(Tagger(len(words) + 2, len(characters) + 2, len(tags)), *splits, collate, score, 0.003, 6, 64, 5.0)


class LengthGroups:
    """Batches of similar length, in a new order each epoch."""

    def __init__(self, rows, batch_size):
        self.lengths, self.starts = [len(row["input_ids"]) for row in rows], range(0, len(rows), batch_size)

    def __iter__(self):
        order = sorted(range(len(self.lengths)), key=lambda row: self.lengths[row] * random.uniform(0.9, 1.1))
        return (order[start : start + self.starts.step] for start in random.sample(self.starts, len(self)))

    def __len__(self):
        return len(self.starts)


WORKLOADS = {
    "classify_bag": lambda: classify_words([], 20),
    "classify_cnn": lambda: classify_words([1, 2, 3], 10),
    "tag_lstm_crf": tag_lstm_crf,
    "classify_transformer": classify_transformer,
    "classify_transformer_best": lambda: classify_transformer(groups_by_length=True),
    "bert_short": lambda: classify_transformer(epochs=2),
    "bert_long": lambda: classify_transformer(epochs=2, saves_checkpoints=False),
}
