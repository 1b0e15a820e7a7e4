"""Losses over sequences."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from allentrain.nn.host import to_device


def sequence_cross_entropy_with_logits(
    logits: Tensor,
    targets: Tensor,
    weights: Tensor,
    average: Literal["batch", "token"] | None = "batch",
    label_smoothing: float | None = None,
    gamma: float | None = None,
    alpha: float | Sequence[float] | Tensor | None = None,
) -> Tensor:
    """Cross entropy, weighted by token.

    `"token"` averages over all tokens. `None` gives each sequence's average, and `"batch"` the mean of those over
    the sequences that are not empty. `gamma` and `alpha` are those of the focal loss (Lin et al. 2017): a lone `alpha`
    weights class 1, and leaves the rest to class 0.
    """
    logits = logits.flatten(0, -2)
    targets = targets.flatten().long()
    losses = nn.functional.cross_entropy(logits, targets, reduction="none", label_smoothing=label_smoothing or 0.0)
    if gamma:
        gold_probabilities = logits.softmax(1).gather(1, targets.unsqueeze(1)).squeeze(1)
        losses = losses * (1 - gold_probabilities) ** gamma
    if alpha is not None:
        by_class = to_device(torch.as_tensor(alpha), losses.device).to(losses.dtype)
        if by_class.dim() == 0:
            by_class = torch.stack([1 - by_class, by_class])
        losses = losses * by_class[targets]
    weights = weights.flatten(1).to(losses.dtype)
    totals = (losses.view_as(weights) * weights).sum(1)
    counts = weights.sum(1)
    tiny = torch.finfo(losses.dtype).tiny
    if average == "token":
        return totals.sum() / counts.sum().clamp(min=tiny)
    means = totals / counts.clamp(min=tiny)
    if average is None:
        return means
    if average != "batch":
        raise ValueError(f'average must be "batch", "token" or None, not {average!r}.')
    return means.sum() / (counts > 0).sum().clamp(min=1)
