"""One batch for each built-in metric of tensors."""

import torch

from allentrain.data import Vocabulary
from allentrain.metrics import Metric

_generator = torch.Generator().manual_seed(0)
SCORES = torch.rand(4, 5, 3, generator=_generator)
GOLD = torch.randint(3, (4, 5), generator=_generator)
BEST = SCORES.argmax(2)
MASK = torch.arange(5) < torch.tensor([[5], [3], [1], [4]])

ARGUMENTS = {
    **dict.fromkeys(["categorical_accuracy", "f1", "fbeta", "fbeta_verbose", "span_f1"], (SCORES, GOLD, MASK)),
    **dict.fromkeys(["f1_multi_label", "fbeta_multi_label"], (SCORES, SCORES.flip(0) > 0.5, MASK)),
    **dict.fromkeys(["sequence_accuracy", "unigram_recall"], (BEST.unsqueeze(1), GOLD, MASK)),
    **dict.fromkeys(["average", "perplexity"], (SCORES.mean(), MASK.sum())),
    **dict.fromkeys(
        ["auc", "covariance", "mean_absolute_error", "pearson_correlation", "spearman_correlation"],
        (SCORES[..., 0], GOLD, MASK),
    ),
    "attachment_scores": (BEST, BEST, GOLD, GOLD, MASK),
    "boolean_accuracy": (BEST, GOLD, MASK),
    "entropy": (SCORES, MASK),
    "moments": (SCORES[0],),
    "ranking": (SCORES[..., 0], GOLD[:, 0], MASK),
}


def new_metric(name):
    vocab = Vocabulary()
    vocab.add_tokens_to_namespace(["O", "B-PER", "I-PER"], "tags")
    options = {
        "attachment_scores": {"ignore_classes": [1]},
        "categorical_accuracy": {"top_k": 2},
        "f1": {"positive_label": 1},
        "span_f1": {"vocabulary": vocab},
    }
    return Metric.by_name(name)(**options.get(name, {}))
