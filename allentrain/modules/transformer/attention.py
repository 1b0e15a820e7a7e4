"""Attention among tokens that lie end to end. Queries, keys and values are (tokens, heads, size)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from allentrain.nn.dropout import dropout
from allentrain.nn.fast_paths import runs_on_host

_MAX_FLASH_HEAD_SIZE = 128
"""Above this, some GPUs have no backward pass with dropout."""


class Sight(NamedTuple):
    """Which tokens of its sequence a token sees, and how it scores them."""

    is_causal: bool = False
    reach: int | None = None
    """The furthest that it sees, in places from itself."""
    scale: float | None = None
    """Of the scores. Unset, it is one over the root of a head's size."""
    bias: Tensor | None = None
    """Added to the scores: (heads, the query's place, the key's). Only `Groups` takes one."""


class Groups(NamedTuple):
    """Pads the sequences again, in groups."""

    masks: tuple[Tensor, ...]
    """Each group's (sequences, width)."""
    sources: Tensor
    """The token at each place of the groups, once they are flattened and joined."""
    real: Tensor
    """Each token's place there."""
    has_padding: bool

    @property
    def widest(self) -> int:
        return max(mask.size(1) for mask in self.masks)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, chance: float, sight: Sight) -> Tensor:
        """(tokens, heads × size). `chance` is that of dropout."""
        mixed = self._attend_in_groups(self._grouped(queries), keys, values, chance, sight)
        return mixed.index_select(0, self.real) if self.has_padding else mixed

    def attend_from_firsts(self, queries: Tensor, keys: Tensor, values: Tensor, chance: float, sight: Sight) -> Tensor:
        """With one query, and one result, for each sequence."""
        grouped = queries.unsqueeze(1).split([len(mask) for mask in self.masks])
        return self._attend_in_groups(list(grouped), keys, values, chance, sight)

    def _attend_in_groups(
        self, queries: list[Tensor], keys: Tensor, values: Tensor, chance: float, sight: Sight
    ) -> Tensor:
        # Padding comes last, so a causal model's real tokens never see it.
        masks = self.masks if self.has_padding and not sight.is_causal else [None] * len(self.masks)
        groups = zip(queries, self._grouped(keys), self._grouped(values), masks, strict=True)
        return torch.cat([_attend_padded(*group, chance, sight).flatten(2).flatten(0, 1) for group in groups])

    def _grouped(self, tokens: Tensor) -> list[Tensor]:
        padded = tokens.index_select(0, self.sources) if self.has_padding else tokens
        blocks = padded.split([mask.numel() for mask in self.masks])
        return [block.unflatten(0, mask.shape) for block, mask in zip(blocks, self.masks, strict=True)]


def _attend_padded(
    queries: Tensor, keys: Tensor, values: Tensor, is_real: Tensor | None, chance: float, sight: Sight
) -> Tensor:
    """The first three, and the result, are (sequences, tokens, heads, size). `is_real` marks the keys."""
    queries, keys, values = (tensor.transpose(1, 2) for tensor in (queries, keys, values))
    if sight.reach is not None and sight.reach >= keys.size(2) - 1:
        sight = sight._replace(reach=None)
    if chance and runs_on_host(queries):  # torch's fused kernel for the CPU has no dropout.
        scores = queries @ keys.mT
        scale = sight.scale or keys.size(-1) ** -0.5
        mask = _mask(queries, keys, is_real, sight)
        scores = scores * scale if mask is None else torch.add(_as_bias(mask), scores, alpha=scale)
        return (dropout(scores.softmax(-1), chance).to(values.dtype) @ values).transpose(1, 2)
    is_only_causal = sight.is_causal and sight.reach is None and sight.bias is None
    mask = None if is_only_causal else _mask(queries, keys, is_real, sight)
    attend = nn.functional.scaled_dot_product_attention
    return attend(queries, keys, values, mask, chance, is_only_causal, scale=sight.scale).transpose(1, 2)


def _mask(queries: Tensor, keys: Tensor, is_real: Tensor | None, sight: Sight) -> Tensor | None:
    """Which keys each query sees or, with a bias, what is added to its scores. `None` if all are alike."""
    shape = queries.size(2), keys.size(2)
    seen = None if is_real is None else is_real[:, None, None]
    if sight.is_causal or sight.reach is not None:
        reach = keys.size(2) if sight.reach is None else sight.reach
        band = keys.new_ones(shape, dtype=torch.bool).tril_(0 if sight.is_causal else reach).triu_(-reach)
        # Padding sees itself, as attention to nothing is not defined.
        seen = band if seen is None else (band & seen) | band.tril().triu_()
    if sight.bias is None:
        return seen
    bias = sight.bias[None, :, : shape[0], : shape[1]]
    return bias if seen is None else bias + _as_bias(seen).to(bias.dtype)


def _as_bias(mask: Tensor) -> Tensor:
    return mask if mask.is_floating_point() else torch.where(mask, 0.0, -torch.inf)


class EndToEnd(NamedTuple):
    """Flash attention over sequences of different lengths."""

    edges: Tensor
    """Where each sequence starts, and the last one ends."""
    longest: int
    """No sequence is longer."""

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, chance: float, sight: Sight) -> Tensor:
        sequences = (self.edges, self.edges, self.longest, self.longest)
        window = {}
        if sight.reach is not None:
            window = {"window_size_left": sight.reach, "window_size_right": 0 if sight.is_causal else sight.reach}
        # The public `varlen_attn` has no dropout.
        mixed, *_ = torch.ops.aten._flash_attention_forward(
            queries, keys, values, *sequences, chance, sight.is_causal, False, scale=sight.scale, **window
        )
        return mixed.flatten(1)


def has_flash(weight: Tensor, head_size: int) -> bool:
    """Whether `EndToEnd` can serve a model with this weight, in the current precision."""
    if not weight.is_cuda or head_size % 8 or head_size > _MAX_FLASH_HEAD_SIZE:
        return False
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else weight.dtype
    if dtype not in (torch.bfloat16, torch.float16) or not hasattr(torch.ops.aten, "_flash_attention_forward"):
        return False
    is_built = torch.backends.cuda.is_flash_attention_available() and torch.backends.cuda.flash_sdp_enabled()
    return is_built and torch.version.hip is None and torch.cuda.get_device_capability(weight.device) >= (8, 0)
