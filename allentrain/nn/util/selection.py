"""Picks positions and spans out of batches of sequences."""

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError
from allentrain.nn.host import host_copy, on_host


def flatten_and_batch_shift_indices(indices: Tensor, sequence_length: int) -> Tensor:
    """Turns positions within each sequence into positions within all of them, end to end."""
    copy = host_copy(indices)
    if copy is not None and copy.numel() and not 0 <= copy.min() <= copy.max() < sequence_length:
        raise ConfigurationError(f"Every index must be from 0 to {sequence_length - 1}.")
    starts = torch.arange(len(indices), device=indices.device) * sequence_length
    rows = indices.reshape(len(indices), -1)
    shifted = rows + starts.unsqueeze(1)
    if copy is None:  # A bad index goes past the end, where the device refuses it, and not into another sequence.
        shifted = shifted.where((rows >= 0) & (rows < sequence_length), len(indices) * sequence_length)
    return shifted.flatten()


def batched_index_select(target: Tensor, indices: Tensor, flattened_indices: Tensor | None = None) -> Tensor:
    """From (batch, tokens, size) and (batch, ...), gives (batch, ..., size)."""
    if flattened_indices is None:
        flattened_indices = flatten_and_batch_shift_indices(indices, target.size(1))
    return target.flatten(0, -2).index_select(0, flattened_indices).view(*indices.shape, target.size(-1))


def flattened_index_select(target: Tensor, indices: Tensor) -> Tensor:
    """The same (sets, members) `indices` from every sequence."""
    if indices.dim() != 2:
        raise ConfigurationError(f"The indices must have 2 dimensions, not {indices.dim()}.")
    return target.index_select(1, indices.flatten()).unflatten(1, indices.shape)


def batched_span_select(target: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
    """From (batch, spans, 2) first and last positions, gives (batch, spans, longest span, size) and its mask."""
    starts, ends = spans.split(1, dim=-1)
    longest = int(on_host(spans).diff().max()) + 1
    positions = starts + torch.arange(longest, device=spans.device)
    mask = (positions <= ends) & (positions >= 0) & (positions < target.size(1))
    return batched_index_select(target, positions * mask), mask


def masked_index_fill(target: Tensor, indices: Tensor, mask: Tensor, fill_value: int = 1) -> Tensor:
    """A copy of the (batch, tokens) `target`, filled at the unmasked `indices`."""
    filling = target.new_full((*mask.shape, 1), fill_value)
    return masked_index_replace(target.unsqueeze(-1), indices, mask, filling).squeeze(-1)


def masked_index_replace(target: Tensor, indices: Tensor, mask: Tensor, replace: Tensor) -> Tensor:
    """A copy of the (batch, tokens, size) `target`, with the vectors of `replace` at the unmasked `indices`."""
    mask = mask.bool()
    places = flatten_and_batch_shift_indices(indices * mask, target.size(1))[mask.flatten()]
    return target.flatten(0, -2).index_copy(0, places, replace[mask]).view_as(target)
