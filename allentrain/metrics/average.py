"""Running means."""

from collections.abc import Mapping
from typing import Any

import torch

from allentrain.metrics.metric import Metric

Number = float | torch.Tensor


@Metric.register("average")
class Average(Metric):
    """The mean of the values that it is called with."""

    total: float
    count: float

    def __init__(self) -> None:
        self.add_state("total", 0.0)
        self.add_state("count", 0.0)

    def __call__(self, value: Number, weight: float = 1.0) -> None:
        self.total += weight * float(*self.detach_tensors(value))
        self.count += weight

    def compute(self) -> float:
        return self.total / self.count if self.count else 0.0


@Metric.register("entropy")
class Entropy(Average):
    """The mean entropy of the distributions that are not masked."""

    def __call__(self, logits: torch.Tensor, mask: torch.Tensor | None = None) -> None:  # type: ignore[override]
        entropies = torch.special.entr(logits.detach().softmax(-1, dtype=torch.float64)).sum(-1)
        real = entropies if mask is None else entropies[mask.bool()]
        if real.numel():
            super().__call__(real.mean(), real.numel())

    def compute(self) -> Any:
        return {"entropy": super().compute()}


class WeightedMeans(Metric):
    """Several named means at once, such as the losses that a model returns."""

    totals: dict[str, float]
    weights: dict[str, float]

    def __init__(self) -> None:
        self.add_state("totals", {})
        self.add_state("weights", {})

    def __call__(self, means: Mapping[str, Number], weight: float = 1.0) -> None:
        if not weight:  # A mean over nothing may well be NaN.
            return
        for name, mean in means.items():
            self.totals[name] = self.totals.get(name, 0.0) + float(mean) * weight
            self.weights[name] = self.weights.get(name, 0.0) + weight

    def compute(self) -> dict[str, float]:
        return {name: total / self.weights[name] for name, total in self.totals.items()}
