"""Attention among tokens that lie end to end. Queries, keys and values are (tokens, heads, size)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from allentrain.nn.dropout import dropout
from allentrain.nn.fast_paths import runs_on_host

_MAX_FLASH_HEAD_SIZE = 128
"""Above this, some GPUs have no backward pass with dropout."""


class Groups(NamedTuple):
    """Pads the sequences again, in groups."""

    masks: tuple[Tensor, ...]
    """Each group's (sequences, width)."""
    sources: Tensor
    """The token at each place of the groups, once they are flattened and joined."""
    real: Tensor
    """Each token's place there."""
    has_padding: bool

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, chance: float) -> Tensor:
        """(tokens, heads × size). `chance` is that of dropout."""
        mixed = self._attend_in_groups(self._grouped(queries), keys, values, chance)
        return mixed.index_select(0, self.real) if self.has_padding else mixed

    def attend_from_firsts(self, queries: Tensor, keys: Tensor, values: Tensor, chance: float) -> Tensor:
        """With one query, and one result, for each sequence."""
        grouped = queries.unsqueeze(1).split([len(mask) for mask in self.masks])
        return self._attend_in_groups(list(grouped), keys, values, chance)

    def _attend_in_groups(self, queries: list[Tensor], keys: Tensor, values: Tensor, chance: float) -> Tensor:
        groups = zip(queries, self._grouped(keys), self._grouped(values), self.masks, strict=True)
        return torch.cat([_attend_padded(*group, chance).flatten(2).flatten(0, 1) for group in groups])

    def _grouped(self, tokens: Tensor) -> list[Tensor]:
        padded = tokens.index_select(0, self.sources) if self.has_padding else tokens
        blocks = padded.split([mask.numel() for mask in self.masks])
        return [block.unflatten(0, mask.shape) for block, mask in zip(blocks, self.masks, strict=True)]


def _attend_padded(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, chance: float) -> Tensor:
    """All three, and the result, are (sequences, tokens, heads, size)."""
    queries, keys, values = (tensor.transpose(1, 2) for tensor in (queries, keys, values))
    mask = mask[:, None, None]
    if chance and runs_on_host(queries):  # torch's fused kernel for the CPU has no dropout.
        scores = torch.add(torch.where(mask, 0.0, -torch.inf), queries @ keys.mT, alpha=keys.size(-1) ** -0.5)
        return (dropout(scores.softmax(-1), chance) @ values).transpose(1, 2)
    return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, chance).transpose(1, 2)


class EndToEnd(NamedTuple):
    """Flash attention over sequences of different lengths."""

    edges: Tensor
    """Where each sequence starts, and the last one ends."""
    longest: int
    """No sequence is longer."""

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, chance: float) -> Tensor:
        # The public `varlen_attn` has no dropout.
        mixed, *_ = torch.ops.aten._flash_attention_forward(
            queries, keys, values, self.edges, self.edges, self.longest, self.longest, chance, False, False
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
