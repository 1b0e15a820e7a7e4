"""Moves a batch's tokens between three layouts: padded, end to end, and padded in groups of similar length."""

import torch
from torch import Tensor

MIN_SHARE_OF_LONGEST = 0.6
"""For attention, sequences are padded in groups, each down to this share of its longest."""


class Packing:
    """Lays a batch's real tokens end to end, with the longest sequences first."""

    def __init__(self, mask: Tensor) -> None:
        device = mask.device
        self.shape = mask.shape
        lengths, order = mask.sum(1).cpu().sort(descending=True, stable=True)
        order = order.to(device)
        rows, self.positions = mask[order].nonzero(as_tuple=True)
        self.places = order[rows] * mask.size(1) + self.positions
        """Each token's place in the flattened batch."""
        lengths = lengths[lengths > 0]
        starts = lengths.cumsum(0) - lengths
        self.firsts = starts.to(device)
        """Where each sequence starts among the tokens."""
        self.masks: list[Tensor] = []
        """Each group's (sequences, longest)."""
        sources = []
        sizes = _group_sizes(lengths.tolist())
        for own_lengths, own_starts in zip(lengths.split(sizes), starts.split(sizes), strict=True):
            steps = torch.arange(int(own_lengths[0]))
            self.masks.append((steps < own_lengths[:, None]).to(device))
            # A group's padding repeats each sequence's last token.
            sources.append((own_starts[:, None] + steps.minimum(own_lengths[:, None] - 1)).flatten())
        self._sources = torch.cat(sources).to(device)
        self._real = torch.cat([group_mask.flatten() for group_mask in self.masks]).nonzero().squeeze(1)

    def packed(self, ids: Tensor) -> Tensor:
        """The real tokens of a padded batch of ids."""
        return ids.flatten()[self.places]

    def grouped(self, tokens: Tensor) -> list[Tensor]:
        """Each group's (sequences, longest, ...)."""
        padded = tokens if len(self._sources) == len(tokens) else tokens.index_select(0, self._sources)
        blocks = padded.split([mask.numel() for mask in self.masks])
        return [block.unflatten(0, mask.shape) for block, mask in zip(blocks, self.masks, strict=True)]

    def ungrouped(self, padded: Tensor) -> Tensor:
        """The real tokens of all groups, which have been flattened and joined."""
        return padded if len(padded) == len(self._real) else padded.index_select(0, self._real)

    def unpacked(self, tokens: Tensor) -> Tensor:
        """As a padded batch again. `tokens` may also be each sequence's first one alone."""
        places = self.places if len(tokens) == len(self.places) else self.places[self.firsts]
        padded = tokens.new_zeros(self.shape.numel(), tokens.size(1))
        return padded.index_copy_(0, places, tokens).unflatten(0, self.shape)


def _group_sizes(descending: list[int]) -> list[int]:
    sizes = [0]
    longest = descending[0]
    for length in descending:
        if length < MIN_SHARE_OF_LONGEST * longest:
            sizes.append(0)
            longest = length
        sizes[-1] += 1
    return sizes
