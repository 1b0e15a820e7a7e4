"""The CoNLL score for tagged spans."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.tag_schemes import TagScheme, TypedStringSpan, tags_to_spans
from allentrain.metrics.fbeta import precision_recall_fscore
from allentrain.metrics.metric import Metric
from allentrain.nn.util import mask_or_ones


@Metric.register("span_f1")
class SpanBasedF1Measure(Metric):
    """Precision, recall and F1 of spans whose label and both ends are right, for each label and overall.

    Args:
        vocabulary: The model's vocabulary, in which the tags' ids are looked up.
        tag_namespace: The part of the vocabulary that holds the tags.
        ignore_classes: Spans with these labels, such as `MISC`, are not counted.
        label_encoding: The scheme by which the tags mark spans. Set it to null to use `tags_to_spans_function`.
        tags_to_spans_function: Finds the spans in place of a scheme, given a sentence's tags and `ignore_classes`.
    """

    right: dict[str, int]
    predicted: dict[str, int]
    gold: dict[str, int]

    def __init__(
        self,
        vocabulary: Any,
        tag_namespace: str = "tags",
        ignore_classes: list[str] | None = None,
        label_encoding: TagScheme | None = "BIO",
        tags_to_spans_function: Callable[[list[str], list[str] | None], list[TypedStringSpan]] | None = None,
    ) -> None:
        if (label_encoding is None) == (tags_to_spans_function is None):
            raise ConfigurationError("Give either label_encoding or tags_to_spans_function, and set the other to None.")
        self._tags: dict[int, str] = vocabulary.get_index_to_token_vocabulary(tag_namespace)
        self._spans_of: Callable[[list[str]], list[TypedStringSpan]] = (
            partial(tags_to_spans, scheme=label_encoding, classes_to_ignore=ignore_classes)
            if tags_to_spans_function is None
            else lambda tags: tags_to_spans_function(tags, ignore_classes or [])
        )
        # Every label is reported from the start, so that any of their scores can be the validation metric.
        first_tag = 2 if vocabulary.is_padded(tag_namespace) else 0
        try:
            tags = list(self._tags.values())[first_tag:] if label_encoding else []
            self._labels = {label for tag in tags for label, _ in self._spans_of([tag])}
        except DataError as error:
            raise ConfigurationError(f"label_encoding does not suit the data: {error}") from None
        for name in ("right", "predicted", "gold"):
            self.add_state(name, {})

    def __call__(
        self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None, prediction_map: Tensor | None = None
    ) -> None:
        """`predictions` is (batch, tokens, tags). `prediction_map` has each row's tags' ids in the vocabulary."""
        predicted = predictions.detach().argmax(-1)
        gold = gold_labels.long()
        if prediction_map is not None:
            predicted = prediction_map.gather(1, predicted)
            gold = prediction_map.gather(1, gold)
        self.count(predicted, gold, mask)

    def count(self, predicted_labels: Tensor, gold_labels: Tensor, mask: Tensor | None = None) -> None:
        """Counts tags that have already been decoded. All three are (batch, tokens)."""
        lengths = mask_or_ones(mask, gold_labels).sum(1).tolist()
        for predicted_ids, gold_ids, length in zip(
            predicted_labels.tolist(), gold_labels.tolist(), lengths, strict=True
        ):
            predicted, gold = self._spans(predicted_ids[:length]), self._spans(gold_ids[:length])
            for counts, spans in ((self.right, predicted & gold), (self.predicted, predicted), (self.gold, gold)):
                for label, _ in spans:
                    counts[label] = counts.get(label, 0) + 1

    def _spans(self, ids: Sequence[int]) -> set[TypedStringSpan]:
        return set(self._spans_of(list(map(self._tags.__getitem__, ids))))

    def compute(self) -> dict[str, float]:
        tables = (self.right, self.predicted, self.gold)
        labels = sorted({*self._labels, *self.predicted, *self.gold})
        counts = {label: [table.get(label, 0) for table in tables] for label in labels}
        counts["overall"] = [sum(table.values()) for table in tables]
        scores = {}
        for label, (right, predicted, gold) in counts.items():
            precision, recall, f1 = precision_recall_fscore(right, predicted, gold)
            scores[f"precision-{label}"] = float(precision)
            scores[f"recall-{label}"] = float(recall)
            scores[f"f1-measure-{label}"] = float(f1)
        return scores
