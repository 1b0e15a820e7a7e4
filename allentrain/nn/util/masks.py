"""Arithmetic that leaves out padding."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError
from allentrain.nn.host import on_both
from allentrain.nn.util.devices import min_value_of_dtype, tiny_value_of_dtype


def get_lengths_from_binary_sequence_mask(mask: Tensor) -> Tensor:
    return mask.sum(-1)


def get_mask_from_sequence_lengths(sequence_lengths: Tensor, max_length: int) -> Tensor:
    return torch.arange(max_length, device=sequence_lengths.device) < sequence_lengths.unsqueeze(-1)


def mask_or_ones(mask: Tensor | None, inputs: Tensor) -> Tensor:
    """A boolean mask over the first two dimensions of `inputs`."""
    if mask is None:
        return inputs.new_ones(inputs.shape[:2], dtype=torch.bool)
    return on_both(Tensor.bool, mask)


def _widened(mask: Tensor, vector: Tensor) -> Tensor:
    """A mask with fewer dimensions gains them after its first."""
    while mask.dim() < vector.dim():
        mask = mask.unsqueeze(1)
    return mask.bool()


def masked_softmax(vector: Tensor, mask: Tensor | None, dim: int = -1, memory_efficient: bool = False) -> Tensor:
    """Zeros where the mask is false. A row that is all masked is zeros or, if `memory_efficient`, uniform."""
    if mask is None:
        return vector.softmax(dim)
    mask = _widened(mask, vector)
    probabilities = vector.masked_fill(~mask, min_value_of_dtype(vector.dtype)).softmax(dim)
    return probabilities if memory_efficient else probabilities * mask


def masked_log_softmax(vector: Tensor, mask: Tensor | None, dim: int = -1) -> Tensor:
    """Masked entries are lowered by a finite amount, so that multiplying them by zero is safe."""
    if mask is not None:
        vector = vector + (_widened(mask, vector) + tiny_value_of_dtype(vector.dtype)).log()
    return vector.log_softmax(dim)


def masked_max(vector: Tensor, mask: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    return vector.masked_fill(~mask.bool(), min_value_of_dtype(vector.dtype)).max(dim, keepdim).values


def masked_mean(vector: Tensor, mask: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    return vector.masked_fill(~mask.bool(), 0).sum(dim, keepdim) / mask.sum(dim, keepdim).clamp(min=1)


def masked_flip(padded_sequence: Tensor, sequence_lengths: Sequence[int]) -> Tensor:
    """Reverses each sequence, and leaves its padding at the end."""
    rows = [row[:length].flip(0) for row, length in zip(padded_sequence, sequence_lengths, strict=True)]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


def masked_topk(input_: Tensor, mask: Tensor, k: int | Tensor, dim: int = -1) -> tuple[Tensor, Tensor, Tensor]:
    """The `k` largest unmasked values in their first order, with a mask and their indices. `k` may vary by row."""
    if input_.shape != mask.shape:
        raise ValueError(f"The input is {list(input_.shape)}, but the mask is {list(mask.shape)}.")
    values = input_.movedim(dim, -1)
    mask = mask.bool().movedim(dim, -1)
    wanted = torch.as_tensor(k, device=values.device).expand(values.shape[:-1])
    is_wanted = get_mask_from_sequence_lengths(wanted, int(wanted.max()))
    best = values.masked_fill(~mask, min_value_of_dtype(values.dtype)).topk(is_wanted.size(-1)).indices
    # Those that a row does not want must sort last.
    indices = best.where(is_wanted, best.amax(-1, keepdim=True)).sort().values
    top_values = values.gather(-1, indices)
    top_mask = is_wanted & mask.gather(-1, indices)
    return top_values.movedim(-1, dim), top_mask.movedim(-1, dim), indices.movedim(-1, dim)


def replace_masked_values(tensor: Tensor, mask: Tensor, replace_with: float) -> Tensor:
    if tensor.dim() != mask.dim():
        raise ConfigurationError(f"The tensor has {tensor.dim()} dimensions, but the mask has {mask.dim()}.")
    return tensor.masked_fill(~mask.bool(), replace_with)


def get_dropout_mask(dropout_probability: float, tensor_for_masking: Tensor) -> Tensor:
    """Already scaled, so that it can be used at every step of a sequence."""
    return nn.functional.dropout(torch.ones_like(tensor_for_masking, dtype=torch.float32), dropout_probability)


def get_final_encoder_states(encoder_outputs: Tensor, mask: Tensor, bidirectional: bool = False) -> Tensor:
    """The output at each sequence's last token; for the backward half, at its first."""
    last = (mask.sum(1) - 1).clamp(min=0)
    final = encoder_outputs[torch.arange(len(last), device=last.device), last]
    if not bidirectional:
        return final
    half = final.size(-1) // 2
    return torch.cat([final[:, :half], encoder_outputs[:, 0, half:]], dim=-1)
