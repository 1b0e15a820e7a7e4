"""The scores of dependency parsers."""

from typing import Any

import torch
from torch import Tensor

from allentrain.metrics.metric import Metric, running_total
from allentrain.nn.util import mask_or_ones


@Metric.register("attachment_scores")
class AttachmentScores(Metric):
    """`UAS` and `LAS` are the shares of tokens with the right head, or head and label; `UEM` and `LEM`, of sentences.

    Args:
        ignore_classes: Tokens whose gold label has one of these ids do not count.
    """

    counts: Any
    """Tokens with the right head, with the right head and label, and in all. Then the same three of sentences."""

    def __init__(self, ignore_classes: list[int] | None = None) -> None:
        self._ignore_classes = ignore_classes or []
        self.add_state("counts", torch.zeros(6, dtype=torch.long))

    def __call__(
        self,
        predicted_indices: Tensor,
        predicted_labels: Tensor,
        gold_indices: Tensor,
        gold_labels: Tensor,
        mask: Tensor | None = None,
    ) -> None:
        mask = mask_or_ones(mask, gold_indices)
        for ignored in self._ignore_classes:
            mask = mask & (gold_labels != ignored)
        attached = predicted_indices == gold_indices
        right = torch.stack([attached, attached & (predicted_labels == gold_labels), torch.ones_like(mask)])
        tokens = (right & mask).sum((1, 2))
        sentences = (right | ~mask).all(2).sum(1)
        self.counts = running_total(self.counts, torch.cat([tokens, sentences]))

    def compute(self) -> dict[str, float]:
        by_kind = self.counts.cpu().view(2, 3).double()
        shares = (by_kind[:, :2] / by_kind[:, 2:].clamp(min=1)).flatten().tolist()
        return dict(zip(("UAS", "LAS", "UEM", "LEM"), shares, strict=True))
