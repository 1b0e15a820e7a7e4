"""Runs a BERT-like model's own weights on real tokens only. It is the same function as the model's `forward`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from allentrain.modules.transformer.attention import Groups, has_flash
from allentrain.modules.transformer.packing import Layout, Packing
from allentrain.nn.dropout import dropout
from allentrain.nn.fast_paths import all_within, may_stand_in, run_as, runs_on_host
from allentrain.nn.replay import replayed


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


class Attending(NamedTuple):
    """What a layer's attention needs beside its tokens and weights."""

    layout: Layout
    heads: int
    first_token_only: bool


def run_packed(
    model: Any, token_ids: Tensor, mask: Tensor, type_ids: Tensor | None, all_layers: bool, first_token_only: bool
) -> list[Tensor]:
    """The last layer's output, or every layer's, with zeros at padding.

    With `first_token_only`, the last layer works out nothing else, and the other tokens get zeros too.
    """
    heads = model.config.num_attention_heads
    packing = Packing(mask, has_flash(model.get_input_embeddings().weight, model.config.hidden_size // heads))
    inputs = {"input_ids": packing.packed(token_ids)[None]}
    if type_ids is not None:
        inputs["token_type_ids"] = packing.packed(type_ids)[None]
    attending = Attending(packing.layout, heads, first_token_only)
    *earlier, last = replayed(model, _run_model, inputs, attending, all_layers)
    return [*map(packing.unpacked, earlier), packing.unpacked(last, first_token_only)]


def _run_model(model: Any, inputs: dict[str, Tensor], attending: Attending, all_layers: bool) -> list[Tensor]:
    tokens = model.embeddings(**inputs, position_ids=attending.layout.positions[None] + first_position(model))[0]
    architecture = _ARCHITECTURES[type(model).__name__]
    encoder = getattr(model, architecture.encoder_name)
    return run_as(encoder, _run_encoder, architecture.run_layer, tokens, attending, all_layers)


def _run_encoder(
    encoder: Any, run_layer: Callable[..., Tensor], tokens: Tensor, attending: Attending, all_layers: bool
) -> list[Tensor]:
    outputs = []
    last = encoder.layer[-1]
    for_every_token = attending._replace(first_token_only=False)
    for layer in encoder.layer:
        run: Callable[..., Tensor] = run_as
        if layer.gradient_checkpointing and layer.training:
            run = partial(checkpoint, run_as, use_reentrant=False)
        tokens = run(layer, run_layer, tokens, attending if layer is last else for_every_token)
        if all_layers or layer is last:
            outputs.append(tokens)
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


class _Architecture(NamedTuple):
    encoder_name: str
    """The model's attribute that holds the layers."""
    run_layer: Callable[..., Tensor]


_BERT = _Architecture("encoder", _bert_layer)
_ARCHITECTURES = {
    "BertModel": _BERT,
    "RobertaModel": _BERT,
    "XLMRobertaModel": _BERT,
    "CamembertModel": _BERT,
    "DistilBertModel": _Architecture("transformer", _distilbert_layer),
}
_BLOCK_NAMES = {"embeddings", "encoder", "transformer", "layer", "attention", "self", "intermediate", "output", "ffn"}


def _mix(
    query: nn.Module, key: nn.Module, value: nn.Module, drop: nn.Dropout, tokens: Tensor, attending: Attending
) -> tuple[Tensor, Tensor]:
    """What attention gives the tokens that are still wanted, and those tokens."""
    layout, heads, first_token_only = attending
    chance = drop.p if drop.training else 0.0
    if not first_token_only:
        return layout.attention.attend(*_by_head([query, key, value], tokens, heads), chance), tokens
    firsts = tokens.index_select(0, layout.firsts)
    if isinstance(layout.attention, Groups):
        keys, values = _by_head([key, value], tokens, heads)
        [queries] = _by_head([query], firsts, heads)
        return layout.attention.attend_from_firsts(queries, keys, values, chance), firsts
    mixed = layout.attention.attend(*_by_head([query, key, value], tokens, heads), chance)
    return mixed.index_select(0, layout.firsts), firsts


def _by_head(linears: list[Any], tokens: Tensor, heads: int) -> Any:
    """Each layer's output, as (tokens, heads, size). On a device they are one product, as launches are what costs."""
    if runs_on_host(tokens) or not may_stand_in(*linears, kinds=[nn.Linear]):
        return [linear(tokens).unflatten(1, (heads, -1)) for linear in linears]
    weight = torch.cat([linear.weight for linear in linears])
    bias = torch.cat([linear.bias for linear in linears])
    return nn.functional.linear(tokens, weight, bias).unflatten(1, (len(linears), heads, -1)).unbind(1)


def _drop(module: nn.Dropout, inputs: Tensor) -> Tensor:
    return dropout(inputs, module.p, module.training)
