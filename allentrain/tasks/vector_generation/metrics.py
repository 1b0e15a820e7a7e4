"""The mean and the spread of vectors."""

from typing import Any

import torch
from torch import Tensor

from allentrain.metrics.metric import Metric, running_total


@Metric.register("moments")
class Moments(Metric):
    """Two rows: each dimension's mean, and its standard deviation."""

    count: int
    sums: Any

    def __init__(self) -> None:
        self.add_state("count", 0)
        self.add_state("sums", 0.0)

    def __call__(self, vectors: Tensor) -> None:
        exact = vectors.detach().double()
        self.count += len(exact)
        self.sums = running_total(self.sums, torch.stack([exact.sum(0), exact.square().sum(0)]))

    def compute(self) -> Tensor:
        if not self.count:
            return torch.zeros(2, 1)
        mean, mean_square = self.sums.cpu() / self.count
        return torch.stack([mean, (mean_square - mean.square()).clamp(min=0).sqrt()])
