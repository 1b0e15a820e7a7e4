"""Cuts sequences that are too long for a model into windows, and joins the outputs again."""

import torch
from torch import Tensor


class Windows:
    """Each window has its sequence's first `before` and last `after` tokens, the special ones, around its own stretch.

    The joined output has the first window's leading special tokens, and the last window's trailing ones.
    """

    def __init__(self, mask: Tensor, size: int, before: int, after: int) -> None:
        width, stretch, device = mask.size(1), size - before - after, mask.device
        inner = (mask.sum(1) - before - after).clamp(min=0)
        counts = ((inner + stretch - 1) // stretch).clamp(min=1)
        firsts = counts.cumsum(0) - counts
        rows = torch.repeat_interleave(counts)
        skipped = ((torch.arange(len(rows), device=device) - firsts[rows]) * stretch)[:, None]
        held = (inner[rows, None] - skipped).clamp(max=stretch)
        slots = torch.arange(size, device=device)
        shifts = torch.where(slots < before + held, skipped, inner[rows, None] - held) * (slots >= before)
        self._sources = rows[:, None] * width + (slots + shifts).clamp(max=width - 1)
        self.mask = (slots < before + held + after) & mask[rows, :1]
        places = torch.arange(width, device=device)
        windows = ((places - before).clamp(min=0) // stretch).minimum(counts[:, None] - 1)
        self._way_back = (firsts[:, None] + windows) * size + (places - windows * stretch).clamp(max=size - 1)

    def cut(self, ids: Tensor) -> Tensor:
        return ids.flatten()[self._sources]

    def joined(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.embedding(self._way_back, vectors.flatten(0, 1))
