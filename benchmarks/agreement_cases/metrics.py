"""Each metric, over two batches."""

from functools import partial

import torch

from .harness import CASES, floats, ints, mask, title

TAGS = ["O", "B-X", "I-X", "B-Y", "I-Y"]


def classes():
    return floats(3, 4, 5), ints(5, 3, 4), mask()


def several_labels():
    return floats(6, 3), ints(2, 6, 3)


def numbers():
    return floats(3, 4), floats(3, 4), mask()


def beams():
    return ints(3, 3, 3, 4, low=1), ints(4, 3, 4, low=1) * mask(), mask()


METRICS = [
    (
        {"type": "attachment_scores", "ignore_classes": [2]},
        lambda: (*(ints(2 + each % 2, 3, 4) for each in range(4)), mask()),
    ),
    ({"type": "auc"}, lambda: (floats(9).round(), ints(2, 9), torch.arange(9) > 0)),
    *(({"type": each}, lambda: [floats(1)[0]]) for each in ("average", "perplexity")),
    (
        {"type": "bleu", "ngram_weights": [0.5, 0.5], "exclude_indices": [0]},
        lambda: (ints(4, 3, 9, low=1) * mask([9, 5, 7]), ints(4, 3, 8, low=1)),
    ),
    ({"type": "boolean_accuracy"}, lambda: (ints(2, 4, 2), ints(2, 4, 2), mask([2, 1, 0, 1]))),
    *(({"type": "categorical_accuracy", **each}, classes) for each in ({}, {"top_k": 2}, {"tie_break": True})),
    *(({"type": each}, numbers) for each in ("covariance", "mean_absolute_error", "pearson_correlation")),
    ({"type": "spearman_correlation"}, lambda: (floats(8), floats(8))),
    ({"type": "entropy"}, lambda: (floats(3, 4, 5), mask())),
    ({"type": "f1", "positive_label": 1}, classes),
    *(({"type": "fbeta", "beta": 2, "average": each}, classes) for each in (None, "micro", "macro", "weighted")),
    ({"type": "fbeta", "average": "micro", "labels": [3, 1]}, classes),
    ({"type": "fbeta_verbose"}, classes),
    ({"type": "fbeta_multi_label", "beta": 2, "average": "macro"}, several_labels),
    ({"type": "f1_multi_label", "threshold": 0.1}, several_labels),
    ({"type": "rouge", "exclude_indices": [0]}, lambda: (ints(4, 3, 9, low=1) * mask([9, 5, 7]), ints(4, 3, 8, low=1))),
    *(({"type": each}, beams) for each in ("sequence_accuracy", "unigram_recall")),
    *(({"type": "span_f1", "label_encoding": each}, classes) for each in ("BIO", "IOB1")),
]


def score(config, batch, names):
    metric = names.build("Metric", config, vocabulary=names.vocabulary(tags=TAGS))
    for _ in range(2):
        metric(*batch())
    return metric.get_metric(reset=True)


CASES.update({f"Metric {title(config)}": partial(score, config, batch) for config, batch in METRICS})
