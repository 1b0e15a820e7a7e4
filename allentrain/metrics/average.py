"""Running means."""

from collections.abc import Mapping
from typing import Any

import torch

from allentrain.metrics.metric import Metric

Number = float | torch.Tensor


def _exact(value: Number) -> Any:
    """In double precision. It stays on a GPU, which would have to be waited for."""
    if not isinstance(value, torch.Tensor):
        return float(value)
    return float(value.detach()) if value.is_cpu else value.detach().double().reshape(())


@Metric.register("average")
class Average(Metric):
    """The mean of the values that it is called with."""

    total: Any
    count: Any

    def __init__(self) -> None:
        self.add_state("total", 0.0)
        self.add_state("count", 0.0)

    def __call__(self, value: Number, weight: Number = 1.0) -> None:
        weight = _exact(weight)
        self.total = self.total + weight * _exact(value)
        self.count = self.count + weight

    def compute(self) -> float:
        return float(self.total / self.count) if self.count else 0.0


@Metric.register("entropy")
class Entropy(Average):
    """The mean entropy of the distributions that are not masked."""

    def __call__(self, logits: torch.Tensor, mask: torch.Tensor | None = None) -> None:  # type: ignore[override]
        entropies = torch.special.entr(logits.detach().softmax(-1, dtype=torch.float64)).sum(-1)
        is_real = torch.ones_like(entropies, dtype=torch.bool) if mask is None else mask.bool()
        is_real = is_real.reshape(is_real.shape + (1,) * (entropies.dim() - is_real.dim())).expand_as(entropies)
        count = is_real.sum()
        super().__call__(entropies.where(is_real, 0).sum() / count.clamp(min=1), count)

    def compute(self) -> Any:
        return {"entropy": super().compute()}


class WeightedMeans(Metric):
    """Several named means at once, such as the losses that a model returns."""

    totals: dict[str, Any]
    weights: dict[str, float]

    def __init__(self) -> None:
        self.add_state("totals", {})
        self.add_state("weights", {})

    def __call__(self, means: Mapping[str, Number], weight: float = 1.0) -> None:
        for name, mean in means.items():
            total = _exact(mean) * weight if weight else 0.0  # A mean over nothing may well be NaN.
            self.totals[name] = self.totals.get(name, 0.0) + total
            self.weights[name] = self.weights.get(name, 0.0) + weight

    def compute(self) -> dict[str, float]:
        return {name: float(total) / (self.weights[name] or 1) for name, total in self.totals.items()}
