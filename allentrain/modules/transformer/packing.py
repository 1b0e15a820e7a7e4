"""Lays a batch's real tokens end to end. It is all worked out on the host, so a device is never waited for."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from allentrain.modules.transformer.attention import EndToEnd, Groups
from allentrain.nn.buckets import bucket
from allentrain.nn.fast_paths import runs_on_host
from allentrain.nn.host import on_host, to_device

MIN_SHARE_OF_LONGEST = 0.6
"""For attention on the CPU, sequences are padded in groups, each down to this share of its longest.

That is for training, where each group costs autograd many nodes. Otherwise each length is a group, with no padding.
"""
_FLASH_BLOCK = 128

Indices = NDArray[np.int64]


class Layout(NamedTuple):
    """What the layers need to know of the packed tokens."""

    positions: Tensor
    """Each token's, in its sequence."""
    firsts: Tensor
    """Where each sequence starts among the tokens."""
    attention: Groups | EndToEnd


class Packing:
    """The longest sequences come first. On a device, filler that nothing reads rounds every size up to a bucket."""

    def __init__(self, mask: Tensor, has_flash: bool = False, is_training: bool = True) -> None:
        self._shape = mask.shape
        self._device = mask.device
        is_real = on_host(mask).numpy()
        lengths = is_real.sum(1)
        order = np.argsort(-lengths, stable=True)[: np.count_nonzero(lengths)]
        rows, positions = is_real[order].nonzero()
        places = order[rows] * mask.size(1) + positions
        lengths = lengths[order]
        firsts = lengths.cumsum() - lengths
        self._num_tokens = len(places)
        self._real_places = places
        first_places = places[firsts]
        attention: Groups | EndToEnd
        if runs_on_host(mask):
            attention = self._groups_by_length(lengths, firsts, MIN_SHARE_OF_LONGEST if is_training else 1)
        else:
            size = bucket(len(places), finest=64, per_doubling=8)
            places, positions = _filled(places, size), _filled(positions, size)
            lengths, firsts = _filled(lengths, bucket(len(lengths))), _filled(firsts, bucket(len(firsts)))
            attention = self._end_to_end(lengths, size) if has_flash else self._one_group(lengths, firsts, size)
        self._places, self._first_places, sent_positions, sent_firsts = self._sent(
            places, first_places, positions, firsts
        )
        self.layout = Layout(sent_positions, sent_firsts, attention)

    def packed(self, ids: Tensor) -> Tensor:
        """The real tokens of a padded batch of ids."""
        return ids.flatten().index_select(0, self._places)

    def unpacked(self, tokens: Tensor, first_token_only: bool = False) -> Tensor:
        """As a padded batch again, with zeros for the tokens that are not given."""
        places = self._first_places if first_token_only else self._places[: self._num_tokens]
        padded = tokens.new_zeros(self._shape.numel(), tokens.size(1))
        return padded.index_copy_(0, places, tokens[: len(places)]).unflatten(0, self._shape)

    def in_batch_order(self, tokens: Tensor) -> Tensor:
        """As `unpacked(tokens)[mask]`."""
        [order] = self._sent(self._real_places.argsort())
        return tokens.index_select(0, order)

    def _groups_by_length(self, lengths: Indices, firsts: Indices, min_share: float) -> Groups:
        edges = list(accumulate(_group_sizes(lengths.tolist(), min_share)))[:-1]
        members = zip(np.split(lengths, edges), np.split(firsts, edges), strict=True)
        return self._groups([_pad(*member, width=member[0][0]) for member in members], self._num_tokens)

    def _one_group(self, lengths: Indices, firsts: Indices, size: int) -> Groups:
        # A sequence of filler has one token, as attention to none is not defined.
        width = bucket(int(lengths[0]), finest=32, per_doubling=2)
        return self._groups([_pad(lengths.clip(min=1), firsts, width)], size)

    def _groups(self, groups: Sequence["_Padded"], size: int) -> Groups:
        sources = np.concatenate([group.sources.ravel() for group in groups])
        real = np.flatnonzero(np.concatenate([group.mask.ravel() for group in groups]))[: self._num_tokens]
        masks = tuple(to_device(torch.from_numpy(group.mask), self._device) for group in groups)
        sent_sources, sent_real = self._sent(sources, _filled(real, size))
        return Groups(masks, sent_sources, sent_real, has_padding=not runs_on_host(sent_real) or len(sources) > size)

    def _end_to_end(self, lengths: Indices, size: int) -> EndToEnd:
        """The filler is shared out among further sequences, as the kernel leaves other tokens' memory as it was."""
        longest = bucket(int(lengths[0]), finest=_FLASH_BLOCK, per_doubling=1)
        most_filler = max(64, size // 8)
        filler_ends = np.linspace(self._num_tokens, size, most_filler // longest + 2)[1:]
        edges = np.concatenate([[0], lengths.cumsum(), filler_ends]).astype(np.int32)
        return EndToEnd(to_device(torch.from_numpy(edges), self._device), longest)

    def _sent(self, *arrays: Indices) -> tuple[Tensor, ...]:
        """In one copy."""
        joined = to_device(torch.from_numpy(np.concatenate(arrays)), self._device)
        return joined.split_with_sizes(list(map(len, arrays)))


class _Padded(NamedTuple):
    """Both are (sequences, width)."""

    sources: Indices
    mask: NDArray[np.bool_]


def _pad(lengths: Indices, firsts: Indices, width: int) -> _Padded:
    """The padding repeats each sequence's last token."""
    steps = np.arange(width)
    return _Padded(firsts[:, None] + np.minimum(steps, lengths[:, None] - 1), steps < lengths[:, None])


def _filled(indices: Indices, size: int) -> Indices:
    return np.concatenate([indices, np.zeros(size - len(indices), np.int64)])


def _group_sizes(descending: list[int], min_share: float) -> list[int]:
    sizes = [0]
    longest = descending[0]
    for length in descending:
        if length < min_share * longest:
            sizes.append(0)
            longest = length
        sizes[-1] += 1
    return sizes
