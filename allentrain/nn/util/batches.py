"""The tensors that fields make."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from allentrain.nn.containers import members_of
from allentrain.nn.host import on_both
from allentrain.nn.sparse_ids import has_ids
from allentrain.nn.util.masks import get_mask_from_sequence_lengths

TextTensors = Mapping[str, Mapping[str, Tensor]]


def get_batch_size(batch: Any) -> int:
    """The number of instances in a batch: the length of its first tensor or list."""
    if isinstance(batch, Tensor):
        return len(batch) if batch.dim() else 0
    if isinstance(batch, list):
        return len(batch)
    for member in members_of(batch).values():
        if size := get_batch_size(member):
            return size
    return 0


def get_text_field_mask(text_field_tensors: TextTensors, num_wrapping_dims: int = 0, padding_id: int = 0) -> Tensor:
    """True at real tokens. An indexer's own `mask` wins; otherwise padding is recognized by its id."""
    masks = [tensors["mask"] for tensors in text_field_tensors.values() if "mask" in tensors]
    if len(masks) > 1:
        raise ValueError("More than one indexer gave a mask, so it is not clear which to use.")
    if masks:
        return on_both(Tensor.bool, masks[0])
    ids = min((tensor for tensors in text_field_tensors.values() for tensor in tensors.values()), key=Tensor.dim)
    if ids.is_sparse:
        return on_both(lambda characters: has_ids(characters, padding_id), ids)
    if ids.dim() - num_wrapping_dims == 2:
        return on_both(lambda tokens: tokens != padding_id, ids)
    return on_both(lambda characters: (characters != padding_id).any(-1), ids)


def get_token_ids_from_text_field_tensors(text_field_tensors: TextTensors) -> Tensor:
    for tensors in text_field_tensors.values():
        for name in ("tokens", "token_ids", "input_ids"):
            if name in tensors:
                return tensors[name]
    raise ValueError("None of the indexers gives one id for each token.")


def get_token_offsets_from_text_field_inputs(text_field_inputs: Sequence[Any]) -> Tensor | None:
    """The first `offsets` of a mismatched indexer, among an embedder's arguments."""
    for field in text_field_inputs:
        if not isinstance(field, Mapping):
            continue
        for tensors in field.values():
            if "offsets" in tensors:
                return tensors["offsets"]
    return None


def batch_tensor_dicts(
    tensor_dicts: Sequence[Mapping[str, Tensor]], remove_trailing_dimension: bool = False
) -> dict[str, Tensor]:
    if not tensor_dicts:
        return {}
    stacks = {key: torch.stack([tensors[key] for tensors in tensor_dicts]) for key in tensor_dicts[0]}
    if remove_trailing_dimension:
        return {key: stack.squeeze(-1) for key, stack in stacks.items()}
    return stacks


def sort_batch_by_length(tensor: Tensor, sequence_lengths: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The rows and the lengths, longest first; the indices that undo the sorting; and those that do it."""
    lengths, order = sequence_lengths.sort(descending=True, stable=True)
    return tensor[order], lengths, order.argsort(), order


def add_sentence_boundary_token_ids(
    tensor: Tensor, mask: Tensor, sentence_begin_token: Any, sentence_end_token: Any
) -> tuple[Tensor, Tensor]:
    """For (batch, tokens) ids, or (batch, tokens, characters). Gives the new ids and their mask."""
    edge = torch.zeros_like(tensor[:, :1])
    ids = torch.cat([edge, tensor, edge], dim=1)
    lengths = mask.sum(1)
    ids[:, 0] = torch.as_tensor(sentence_begin_token).to(ids)
    ids[torch.arange(len(ids)), lengths + 1] = torch.as_tensor(sentence_end_token).to(ids)
    return ids, get_mask_from_sequence_lengths(lengths + 2, ids.size(1))


def remove_sentence_boundaries(tensor: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Takes each sequence's first and last vector away."""
    inner = mask[:, 2:].bool()
    return tensor[:, 1:-1] * inner.unsqueeze(2), inner
