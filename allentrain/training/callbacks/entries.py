"""What a log can hold, in forms that no one kind of log owns."""

import sys
from collections.abc import Mapping
from io import BytesIO
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

BINS = 64


class Histogram(NamedTuple):
    """Of a tensor's finite values. There is one more edge than there are counts."""

    counts: list[int]
    edges: list[float]
    total: float
    total_of_squares: float

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Histogram":
        values = tensor.detach().to("cpu", torch.float64).numpy()
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if values.size else (0, 0)
        bins = BINS if low < high else 1
        counts, edges = np.histogram(values, np.linspace(low, high, bins + 1))
        return cls(counts.tolist(), edges.tolist(), float(values.sum()), float(values @ values))


class Picture(NamedTuple):
    png: bytes

    @classmethod
    def of(cls, figure: Any) -> "Picture":
        """Draws a matplotlib figure. If pyplot made it, it is closed, as pyplot would keep it for ever."""
        file = BytesIO()
        figure.savefig(file, format="png")
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
        return cls(file.getvalue())


Entry = float | str | Histogram | Picture
Entries = Mapping[str, Entry]
Kind = Literal["step", "epoch", "validation", "other"]


def to_entry(name: str, value: Any) -> Entry:
    if isinstance(value, torch.Tensor | np.ndarray | np.generic) and not isinstance(value, str):
        return Histogram.of(torch.as_tensor(value)) if value.ndim else value.item()
    if isinstance(value, str | int | float | Picture):
        return value
    if hasattr(value, "savefig"):
        return Picture.of(value)
    raise TypeError(f"{name} is a {type(value).__name__}. A log takes numbers, text, tensors and matplotlib figures.")


def numbers_among(metrics: Mapping[str, Any]) -> dict[str, float]:
    plain = {name: value.item() if getattr(value, "ndim", None) == 0 else value for name, value in metrics.items()}
    return {name: value for name, value in plain.items() if isinstance(value, int | float)}
