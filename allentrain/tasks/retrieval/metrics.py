"""How near the top the right candidate is ranked."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from allentrain.common.checks import check_positive
from allentrain.metrics.metric import Metric, running_total


@Metric.register("ranking")
class Ranking(Metric):
    """How near the top the right candidate is ranked: `recall@k`, and `mrr`, the mean reciprocal rank.

    A tie counts against the right candidate, or a model that scored everything alike would be perfect.

    Args:
        recall_at: For each k of these, `recall@k` is the share of queries whose right candidate is among the best k.
    """

    count: int
    totals: Any

    def __init__(self, recall_at: Sequence[int] = (1, 5, 10)) -> None:
        check_positive(recall_at=min(recall_at, default=None))
        self._recall_at = recall_at
        self.add_state("count", 0)
        self.add_state("totals", torch.zeros(len(recall_at) + 1, dtype=torch.float64))

    def __call__(self, scores: Tensor, gold: Tensor, mask: Tensor | None = None) -> None:
        """`scores` and `mask` are (queries, candidates). `gold` is the column of each query's right candidate."""
        gold = gold.unsqueeze(1)
        rivals = ~(scores < scores.gather(1, gold))  # Not >=, by which NaN would come first.
        if mask is not None:
            rivals = rivals & mask
        ranks = 1 + rivals.scatter(1, gold, False).sum(1).double()
        scores_by_query = torch.stack([*(ranks <= k for k in self._recall_at), 1 / ranks])
        self.count += len(ranks)
        self.totals = running_total(self.totals, scores_by_query.sum(1))

    def compute(self) -> dict[str, float]:
        names = [*(f"recall@{k}" for k in self._recall_at), "mrr"]
        return dict(zip(names, (self.totals / max(1, self.count)).tolist(), strict=True))
