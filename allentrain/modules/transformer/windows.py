"""Cuts sequences that are too long for a model into windows, and joins the outputs again."""

import torch
from torch import Tensor

from allentrain.nn.host import on_host, to_device


class Windows:
    """Each window has its sequence's first `before` and last `after` tokens, the special ones, around its own stretch.

    The joined output has the first window's leading special tokens, and the last window's trailing ones.
    """

    def __init__(self, mask: Tensor, size: int, before: int, after: int) -> None:
        width = mask.size(1)
        device = mask.device
        mask = on_host(mask)
        stretch = size - before - after

        # For each sequence: its tokens between the special ones, its number of windows, and the first of those.
        inner_lengths = (mask.sum(1) - before - after).clamp(min=0)
        counts = ((inner_lengths + stretch - 1) // stretch).clamp(min=1)
        first_windows = counts.cumsum(0) - counts

        # For each window: its sequence, the inner tokens that earlier windows hold, and those that it holds.
        rows = torch.repeat_interleave(counts)
        skipped = ((torch.arange(len(rows)) - first_windows[rows]) * stretch)[:, None]
        held = (inner_lengths[rows, None] - skipped).clamp(max=stretch)

        # For each slot of a window: how much further on its token is in the sequence.
        slots = torch.arange(size)
        shifts = torch.where(slots < before + held, skipped, inner_lengths[rows, None] - held)
        shifts = shifts.where(slots >= before, 0)
        self._sources = rows[:, None] * width + (slots + shifts).clamp(max=width - 1)
        self.mask = to_device((slots < before + held + after) & mask[rows, :1], device)

        # For each place in a sequence: the window and the slot that have its output.
        places = torch.arange(width)
        own_windows = ((places - before).clamp(min=0) // stretch).minimum(counts[:, None] - 1)
        own_slots = (places - own_windows * stretch).clamp(max=size - 1)
        self._way_back = to_device((first_windows[:, None] + own_windows) * size + own_slots, device)

    def cut(self, ids: Tensor) -> Tensor:
        return to_device(on_host(ids).flatten()[self._sources], ids.device)

    def joined(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.embedding(self._way_back, vectors.flatten(0, 1))
