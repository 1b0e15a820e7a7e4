"""The CoNLL score for tagged spans."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.tag_schemes import TagScheme, TypedStringSpan, tags_to_spans
from allentrain.metrics.fbeta import precision_recall_fscore
from allentrain.metrics.metric import Metric
from allentrain.nn.host import to_device
from allentrain.nn.unseen_labels import unseen_label
from allentrain.nn.util import mask_or_ones

SpansOf = Callable[[list[str]], list[TypedStringSpan]]
_NO_LABEL = -1


class _SpanTable:
    """Finds a whole batch's spans at once. In every scheme, two tags alone tell whether they are of one span."""

    def __init__(self, tags: dict[int, str], spans_of: SpansOf) -> None:
        ids_by_label: dict[str, list[int]] = {}
        for tag_id, tag in tags.items():
            for label, _ in spans_of([tag]):
                ids_by_label.setdefault(label, []).append(tag_id)
        self.labels = list(ids_by_label)
        self._first_id = min(tags, default=0)
        self._num_ids = max(tags, default=-1) + 1
        self._label_of = np.full(self._num_ids, _NO_LABEL)
        self._are_joined = np.zeros((self._num_ids,) * 2, dtype=bool)
        for number, ids in enumerate(ids_by_label.values()):
            self._label_of[ids] = number
            for before, after in product(ids, repeat=2):
                self._are_joined[before, after] = len(spans_of([tags[before], tags[after]])) == 1

    def knows(self, ids: NDArray[Any]) -> bool:
        return bool(((ids >= self._first_id) & (ids < self._num_ids)).all())

    def count(self, predicted: NDArray[Any], gold: NDArray[Any], is_first: NDArray[Any]) -> list[Counter[str]]:
        """The right, the predicted and the gold spans, by label. The sentences are end to end."""
        found = [self._spans(ids, is_first) for ids in (predicted, gold)]
        right = np.intersect1d(found[0], found[1], assume_unique=True)
        return [self._by_label(spans) for spans in (right, *found)]

    def _spans(self, ids: NDArray[Any], is_first: NDArray[Any]) -> NDArray[Any]:
        """Each span as one number, whose digits are its first place, its last place and its label."""
        labels = self._label_of[ids]
        is_inside = labels != _NO_LABEL
        goes_on = self._are_joined[ids[:-1], ids[1:]] & ~is_first[1:]
        firsts = np.flatnonzero(is_inside & np.concatenate([[True], ~goes_on]))
        lasts = np.flatnonzero(is_inside & np.concatenate([~goes_on, [True]]))
        return (firsts * len(ids) + lasts) * len(self.labels) + labels[firsts]

    def _by_label(self, spans: NDArray[Any]) -> Counter[str]:
        counts = np.bincount(spans % len(self.labels)).tolist()
        return Counter({label: count for label, count in zip(self.labels, counts, strict=False) if count})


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
        self._spans_of: SpansOf = (
            partial(tags_to_spans, scheme=label_encoding, classes_to_ignore=ignore_classes)
            if tags_to_spans_function is None
            else lambda tags: tags_to_spans_function(tags, ignore_classes or [])
        )
        first_tag = 2 if vocabulary.is_padded(tag_namespace) else 0
        try:
            tags = list(self._tags.items())[first_tag:] if label_encoding else []
            self._table = _SpanTable(dict(tags), self._spans_of)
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
        parts = [predicted_labels, gold_labels, mask_or_ones(mask, gold_labels)]
        width = min(part.size(1) for part in parts)
        self.defer(self._count, torch.stack([to_device(part, gold_labels.device)[:, :width].long() for part in parts]))

    def _count(self, parts: Tensor) -> None:
        predicted, gold, mask = parts.numpy()
        lengths = mask.sum(1)
        is_real = np.arange(mask.shape[1]) < lengths[:, None]
        all_predicted = predicted[is_real]
        all_gold = gold[is_real]
        if self._table.knows(all_predicted) and self._table.knows(all_gold):
            self._add(self._table.count(all_predicted, all_gold, is_first=is_real.nonzero()[1] == 0))
            return
        for predicted_ids, gold_ids, length in zip(predicted.tolist(), gold.tolist(), lengths.tolist(), strict=True):
            found = [self._spans(ids[:length]) for ids in (predicted_ids, gold_ids)]
            self._add([Counter(label for label, _ in spans) for spans in (set.intersection(*found), *found)])

    def _add(self, counts: list[Counter[str]]) -> None:
        for totals, more in zip((self.right, self.predicted, self.gold), counts, strict=True):
            for label, count in more.items():
                totals[label] = totals.get(label, 0) + count

    def _spans(self, ids: Sequence[int]) -> set[TypedStringSpan]:
        tags = [self._tags[tag_id] if tag_id >= 0 else unseen_label(tag_id) for tag_id in ids]
        return set(self._spans_of(tags))

    def can_read(self, tag: str) -> bool:
        """Whether the tag is of this scheme."""
        try:
            self._spans_of([tag])
        except DataError:
            return False
        return True

    def compute(self) -> dict[str, float]:
        self.catch_up()
        tables = (self.right, self.predicted, self.gold)
        # Every label is reported from the start, so that any of their scores can be the validation metric.
        labels = sorted({*self._table.labels, *self.predicted, *self.gold})
        counts = {label: [table.get(label, 0) for table in tables] for label in labels}
        counts["overall"] = [sum(table.values()) for table in tables]
        scores = {}
        for label, (right, predicted, gold) in counts.items():
            precision, recall, f1 = precision_recall_fscore(right, predicted, gold)
            scores[f"precision-{label}"] = float(precision)
            scores[f"recall-{label}"] = float(recall)
            scores[f"f1-measure-{label}"] = float(f1)
        return scores
