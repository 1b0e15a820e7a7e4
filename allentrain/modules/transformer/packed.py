"""Runs a BERT-like model's own weights on real tokens only. It is the same function as the model's `forward`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from allentrain.nn.dropout import dropout
from allentrain.nn.fast_paths import all_within, may_stand_in, run_as

MIN_SHARE_OF_LONGEST = 0.6
"""For attention, sequences are padded in groups, each down to this share of its longest."""


def can_pack(model: Any) -> bool:
    home = type(model).__module__
    if type(model).__name__ not in _ARCHITECTURES or not home.startswith("transformers.models."):
        return False
    if getattr(model.config, "is_decoder", False):
        return False
    return may_stand_in(*all_within(model), through_wrappers=True) and _has_own_blocks(model, home)


def _has_own_blocks(block: nn.Module, home: str) -> bool:
    """Whether every part that this file stands in for is of its original class. The others are called as they are."""
    for name, part in block._modules.items():
        if name == "dropout" and type(part) is not nn.Dropout:
            return False
        is_block = name in _BLOCK_NAMES or name.isdecimal()
        if not is_block:
            continue
        is_original = type(part).__module__ == home or type(part) is nn.ModuleList
        if part is None or not is_original or not _has_own_blocks(part, home):
            return False
    return True


def first_position(model: Any) -> int:
    """RoBERTa and its kin count positions from after their padding id."""
    padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    return 0 if padding is None else padding + 1


class Packing:
    """Lays a batch's real tokens end to end, with the longest sequences first."""

    def __init__(self, mask: Tensor) -> None:
        self.shape, device = mask.shape, mask.device
        lengths, order = mask.sum(1).cpu().sort(descending=True, stable=True)
        rows, self.positions = mask[order.to(device)].nonzero(as_tuple=True)
        self.places = order.to(device)[rows] * mask.size(1) + self.positions
        """Each token's place in the flattened batch."""
        lengths = lengths[lengths > 0]
        starts = lengths.cumsum(0) - lengths
        self.firsts = starts.to(device)
        sizes = _group_sizes(lengths.tolist())
        self.masks, sources = [], []
        for own_lengths, own_starts in zip(lengths.split(sizes), starts.split(sizes), strict=True):
            steps = torch.arange(int(own_lengths[0]))
            self.masks.append((steps < own_lengths[:, None]).to(device))
            sources.append((own_starts[:, None] + steps.minimum(own_lengths[:, None] - 1)).flatten())
        self._sources = torch.cat(sources).to(device)
        self._real = torch.cat([each.flatten() for each in self.masks]).nonzero().squeeze(1)

    def grouped(self, tokens: Tensor) -> list[Tensor]:
        """Each group's (sequences, longest, ...)."""
        padded = tokens if len(self._sources) == len(tokens) else tokens.index_select(0, self._sources)
        blocks = padded.split([each.numel() for each in self.masks])
        return [block.unflatten(0, each.shape) for block, each in zip(blocks, self.masks, strict=True)]

    def ungrouped(self, padded: Tensor) -> Tensor:
        return padded if len(padded) == len(self._real) else padded.index_select(0, self._real)

    def unpacked(self, tokens: Tensor) -> Tensor:
        """As a padded batch again. `tokens` may also be each sequence's first one alone."""
        places = self.places if len(tokens) == len(self.places) else self.places[self.firsts]
        return (
            tokens.new_zeros(self.shape.numel(), tokens.size(1)).index_copy_(0, places, tokens).unflatten(0, self.shape)
        )


def _group_sizes(descending: list[int]) -> list[int]:
    sizes, longest = [0], descending[0]
    for length in descending:
        if length < MIN_SHARE_OF_LONGEST * longest:
            sizes.append(0)
            longest = length
        sizes[-1] += 1
    return sizes


class Attending(NamedTuple):
    """What a layer's attention needs beside its tokens and weights."""

    packing: Packing
    heads: int
    first_token_only: bool


def run_packed(
    model: Any, token_ids: Tensor, mask: Tensor, type_ids: Tensor | None, all_layers: bool, first_token_only: bool
) -> list[Tensor]:
    """The last layer's output, or every layer's, with zeros at padding.

    With `first_token_only`, the last layer works out nothing else, and the other tokens get zeros too.
    """
    packing = Packing(mask)
    inputs = {"input_ids": token_ids, **({} if type_ids is None else {"token_type_ids": type_ids})}
    inputs = {name: ids.flatten()[packing.places][None] for name, ids in inputs.items()}
    tokens = model.embeddings(**inputs, position_ids=packing.positions[None] + first_position(model))[0]
    name, run_layer = _ARCHITECTURES[type(model).__name__]
    attending = Attending(packing, model.config.num_attention_heads, first_token_only)
    return run_as(getattr(model, name), _run_encoder, run_layer, tokens, attending, all_layers)


def _run_encoder(
    encoder: Any, run_layer: Callable[..., Tensor], tokens: Tensor, attending: Attending, all_layers: bool
) -> list[Tensor]:
    outputs, last = [], encoder.layer[-1]
    for layer in encoder.layer:
        run: Callable[..., Tensor] = run_as
        if layer.gradient_checkpointing and layer.training:
            run = partial(checkpoint, run_as, use_reentrant=False)
        tokens = run(
            layer, run_layer, tokens, attending if layer is last else attending._replace(first_token_only=False)
        )
        if all_layers or layer is last:
            outputs.append(attending.packing.unpacked(tokens))
    return outputs


def _bert_layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    tokens = run_as(layer.attention, _bert_attention, tokens, attending)
    return run_as(layer.output, _bert_output, layer.intermediate(tokens), tokens)


def _bert_attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    mixed, tokens = run_as(block.self, _bert_self_attention, tokens, attending)
    return run_as(block.output, _bert_output, mixed, tokens)


def _bert_self_attention(block: Any, tokens: Tensor, attending: Attending) -> tuple[Tensor, Tensor]:
    return _mix(block.query, block.key, block.value, block.dropout, tokens, attending)


def _bert_output(block: Any, changes: Tensor, tokens: Tensor) -> Tensor:
    return block.LayerNorm(tokens + run_as(block.dropout, _drop, block.dense(changes)))


def _distilbert_layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    mixed, tokens = run_as(layer.attention, _distilbert_attention, tokens, attending)
    tokens = layer.sa_layer_norm(tokens + mixed)
    return layer.output_layer_norm(tokens + run_as(layer.ffn, _distilbert_feedforward, tokens))


def _distilbert_attention(block: Any, tokens: Tensor, attending: Attending) -> tuple[Tensor, Tensor]:
    mixed, tokens = _mix(block.q_lin, block.k_lin, block.v_lin, block.dropout, tokens, attending)
    return block.out_lin(mixed), tokens


def _distilbert_feedforward(block: Any, tokens: Tensor) -> Tensor:
    return run_as(block.dropout, _drop, block.lin2(block.activation(block.lin1(tokens))))


_ARCHITECTURES = {
    **dict.fromkeys(["BertModel", "RobertaModel", "XLMRobertaModel", "CamembertModel"], ("encoder", _bert_layer)),
    "DistilBertModel": ("transformer", _distilbert_layer),
}
_BLOCK_NAMES = {"embeddings", "encoder", "transformer", "layer", "attention", "self", "intermediate", "output", "ffn"}


def _mix(
    query: nn.Module, key: nn.Module, value: nn.Module, drop: nn.Dropout, tokens: Tensor, attending: Attending
) -> tuple[Tensor, Tensor]:
    """What attention gives the tokens that are still wanted, and those tokens."""
    packing, heads, first_token_only = attending

    def by_head(linear: nn.Module, inputs: Tensor) -> Tensor:
        return linear(inputs).unflatten(1, (heads, -1))

    keys, values = (packing.grouped(by_head(linear, tokens)) for linear in (key, value))
    if first_token_only:
        tokens = tokens.index_select(0, packing.firsts)
        queries = list(by_head(query, tokens).unsqueeze(1).split([len(group) for group in keys]))
    else:
        queries = packing.grouped(by_head(query, tokens))
    groups = zip(queries, keys, values, packing.masks, strict=True)
    mixed = torch.cat([_attend(*group, drop).flatten(2).flatten(0, 1) for group in groups])
    return mixed if first_token_only else packing.ungrouped(mixed), tokens


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, drop: nn.Dropout) -> Tensor:
    """All three, and the result, are (sequences, tokens, heads, size)."""
    queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
    mask, chance = mask[:, None, None], drop.p if drop.training else 0.0
    if chance and queries.is_cpu:  # torch's fused kernel for the CPU has no dropout.
        scores = torch.add(torch.where(mask, 0.0, -torch.inf), queries @ keys.mT, alpha=keys.size(-1) ** -0.5)
        return (dropout(scores.softmax(-1), chance) @ values).transpose(1, 2)
    return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, chance).transpose(1, 2)


def _drop(module: nn.Dropout, inputs: Tensor) -> Tensor:
    return dropout(inputs, module.p, module.training)
