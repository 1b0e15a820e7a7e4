"""Helpers for masks, batches and losses."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError

T = TypeVar("T")
TextTensors = Mapping[str, Mapping[str, Tensor]]


def move_to_device(obj: T, device: torch.device | int) -> T:
    """Moves every tensor inside nested dicts, lists and tuples."""
    target = int_to_device(device)

    def move(item: Any) -> Any:
        if isinstance(item, Tensor):
            return item.to(target, non_blocking=target.type == "cuda")
        if type(item) is dict:
            return {key: move(value) for key, value in item.items()}
        if type(item) in (list, tuple):
            return type(item)(map(move, item))
        if isinstance(item, tuple) and hasattr(item, "_fields"):
            return type(item)(*map(move, item))
        return item

    return move(obj)


def int_to_device(device: torch.device | int) -> torch.device:
    """-1 is the CPU; any other number is that CUDA device, which must exist."""
    if isinstance(device, torch.device):
        return device
    if device < 0:
        return torch.device("cpu")
    if device >= torch.cuda.device_count():
        raise ConfigurationError(
            f"cuda_device is {device}, but torch sees {torch.cuda.device_count()} GPUs. Use -1 for the CPU."
        )
    return torch.device("cuda", device)


def get_batch_size(batch: Any) -> int:
    """The number of instances in a batch: the length of its first tensor or list."""
    if isinstance(batch, Mapping):
        return next(filter(None, map(get_batch_size, batch.values())), 0)
    if isinstance(batch, Tensor):
        return len(batch) if batch.dim() else 0
    return len(batch) if isinstance(batch, list) else 0


def get_text_field_mask(text_field_tensors: TextTensors, num_wrapping_dims: int = 0, padding_id: int = 0) -> Tensor:
    """True at real tokens. An indexer's own `mask` wins; otherwise padding is recognized by its id."""
    masks = [tensors["mask"] for tensors in text_field_tensors.values() if "mask" in tensors]
    if len(masks) > 1:
        raise ValueError("More than one indexer gave a mask, so it is not clear which to use.")
    if masks:
        return masks[0].bool()
    ids = min((tensor for tensors in text_field_tensors.values() for tensor in tensors.values()), key=Tensor.dim)
    real = ids != padding_id
    return real if ids.dim() - num_wrapping_dims == 2 else real.any(-1)


def get_token_ids_from_text_field_tensors(text_field_tensors: TextTensors) -> Tensor:
    for tensors in text_field_tensors.values():
        for name in ("tokens", "token_ids", "input_ids"):
            if name in tensors:
                return tensors[name]
    raise ValueError("None of the indexers gives one id for each token.")


def get_lengths_from_binary_sequence_mask(mask: Tensor) -> Tensor:
    return mask.sum(-1)


def mask_or_ones(mask: Tensor | None, inputs: Tensor) -> Tensor:
    """A boolean mask over the first two dimensions of `inputs`."""
    return inputs.new_ones(inputs.shape[:2], dtype=torch.bool) if mask is None else mask.bool()


def masked_softmax(vector: Tensor, mask: Tensor | None, dim: int = -1) -> Tensor:
    """Zeros where the mask is false, even in a whole row. A mask with fewer dimensions gains them after its first."""
    if mask is None:
        return vector.softmax(dim)
    mask = mask.bool()[(slice(None), *[None] * (vector.dim() - mask.dim()))]
    return vector.masked_fill(~mask, torch.finfo(vector.dtype).min).softmax(dim) * mask


def add_positional_features(tensor: Tensor, min_timescale: float = 1.0, max_timescale: float = 1.0e4) -> Tensor:
    """Adds the sines of each position to the first half of its vector, and the cosines to the second."""
    _, length, size = tensor.shape
    rates = min_timescale * torch.logspace(0, -1, size // 2, max_timescale / min_timescale, device=tensor.device)
    angles = torch.arange(length, device=tensor.device).unsqueeze(1) * rates
    return tensor + torch.nn.functional.pad(torch.cat([angles.sin(), angles.cos()], dim=1), (0, size % 2))


def get_final_encoder_states(encoder_outputs: Tensor, mask: Tensor, bidirectional: bool = False) -> Tensor:
    """The output at each sequence's last token; for the backward half, at its first."""
    last = (mask.sum(1) - 1).clamp(min=0)
    final = encoder_outputs[torch.arange(len(last), device=last.device), last]
    if not bidirectional:
        return final
    half = final.size(-1) // 2
    return torch.cat([final[:, :half], encoder_outputs[:, 0, half:]], dim=-1)


def sequence_cross_entropy_with_logits(
    logits: Tensor,
    targets: Tensor,
    weights: Tensor,
    average: Literal["batch", "token"] | None = "batch",
    label_smoothing: float | None = None,
) -> Tensor:
    """Cross entropy, weighted by token.

    `"token"` averages over all tokens. `None` gives each sequence's average, and `"batch"` the mean of those over
    the sequences that are not empty.
    """
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, -2), targets.flatten(), reduction="none", label_smoothing=label_smoothing or 0.0
    )
    weights = weights.flatten(1).to(losses.dtype)
    totals, counts = (losses.view_as(weights) * weights).sum(1), weights.sum(1)
    tiny = torch.finfo(losses.dtype).tiny
    if average == "token":
        return totals.sum() / counts.sum().clamp(min=tiny)
    means = totals / counts.clamp(min=tiny)
    if average is None:
        return means
    if average != "batch":
        raise ValueError(f'average must be "batch", "token" or None, not {average!r}.')
    return means.sum() / (counts > 0).sum().clamp(min=1)
