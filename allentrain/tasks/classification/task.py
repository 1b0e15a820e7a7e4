"""One label, several labels or a number for a text."""

from collections.abc import Sequence
from string import Template
from typing import ClassVar, override

from allentrain.common import JsonDict
from allentrain.common.label_spellings import spelling_among
from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Comparison, Starter, Task

_MODEL = Template("""\
  // The mean of the words' vectors: quick, and a fair baseline. Try seq2vec_encoder: { type: 'cnn', num_filters: 64 }.
  model: {
    type: '$kind',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 128 } } },
    seq2vec_encoder: { type: 'bag_of_embeddings', averaged: true },
    dropout: 0.3,
  },""")
_INDEXERS = "{ tokens: { type: 'single_id', lowercase_tokens: true } }"


class LabelledTexts(Task):
    """A subclass names its readers' `label_type`, and its starter's `model` and `metric`."""

    gold_roles = gold_fields = ("label",)
    predictor = "text_classifier"
    column_options = ("text_column", "second_text_column", "label_column")

    recognized_as: ClassVar[str]
    label_type: ClassVar[str]
    model: ClassVar[str]
    metric = "-loss"

    @override
    def recognizes(self, sample: FileSample) -> bool:
        from allentrain.tasks.classification.starter import task_of  # Only `init` needs it.

        return task_of(sample) == self.recognized_as

    @override
    def starter(self, sample: FileSample) -> Starter:
        from allentrain.tasks.classification.starter import reader_for

        return Starter(reader_for(sample, self.label_type), _MODEL.substitute(kind=self.model), self.metric, _INDEXERS)


@Task.register("classification")
class Classification(LabelledTexts):
    """One label for each text."""

    recognized_as = "classification"
    label_type = "single"
    model = "basic_classifier"
    metric = "+accuracy"

    @override
    def compare(self, example: JsonDict, labels: Sequence[str]) -> Comparison | None:
        # A user's own model may give other outputs.
        if not isinstance(example["gold"], str | int) or not {"label", "probabilities"} <= example.keys():
            return None
        label = example["label"]
        confidence = example["probabilities"][label]
        gold = str(example["gold"])
        if gold not in labels:
            gold = spelling_among(gold, labels) or gold
        return Comparison.of_labels(_in_one_line(example["input"]), gold, label, confidence)


@Task.register("multi_label")
class MultiLabel(LabelledTexts):
    """Any number of labels for each text."""

    recognized_as = "multi_label"
    label_type = "multiple"
    model = "multi_label_classifier"


@Task.register("regression")
class Regression(LabelledTexts):
    """A number for each text."""

    recognized_as = "regression"
    label_type = "number"
    model = "regressor"


def _in_one_line(texts: object) -> str:
    if isinstance(texts, dict):
        texts = list(texts.values())
    return " | ".join(map(_in_one_line, texts)) if isinstance(texts, list | tuple) else str(texts)
