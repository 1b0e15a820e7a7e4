"""BERT, and those with its layers: RoBERTa, ELECTRA and, under other names, DistilBERT."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from allentrain.modules.transformer.attention import Groups
from allentrain.modules.transformer.packed.parts import (
    Attending,
    Inputs,
    Repeats,
    drop,
    first_position,
    project,
    project_and_activate,
    run_layers,
)
from allentrain.nn.fast_paths import all_within, may_stand_in, run_as, runs_on_host


def run_bert(model: Any, inputs: Inputs, attending: Attending) -> list[Tensor]:
    tokens, attending = embed(model, inputs, attending)
    if hasattr(model, "embeddings_project"):  # ELECTRA's embeddings may be narrower than its layers.
        tokens = project(model.embeddings_project, tokens)
    return run_as(model.encoder, run_encoder, _layer, tokens, attending)


def run_distilbert(model: Any, inputs: Inputs, attending: Attending) -> list[Tensor]:
    return run_as(model.transformer, run_encoder, _distilbert_layer, *embed(model, inputs, attending))


def embed(model: Any, inputs: Inputs, attending: Attending) -> tuple[Tensor, Attending]:
    positions = attending.layout.positions[None]
    tokens = model.embeddings(**inputs, position_ids=positions + first_position(model))[0]
    if runs_on_host(tokens) and not torch.is_grad_enabled() and _only_looks_up(model):
        attending = attending._replace(repeats=_repeats([*inputs.values(), positions]))
    return tokens, attending


def _only_looks_up(model: Any) -> bool:
    """Whether a token's first vector depends on nothing but its id, type and position."""
    parts = all_within(model.embeddings)[1:]
    if hasattr(model, "embeddings_project"):
        parts.append(model.embeddings_project)
    kinds = [nn.Embedding, nn.LayerNorm, nn.Dropout, nn.Linear]
    return may_stand_in(*parts, kinds=kinds) and not any(part.training for part in parts)


def _repeats(features: list[Tensor]) -> Repeats:
    columns = torch.cat(features).numpy()
    keys = np.ravel_multi_index(tuple(columns), columns.max(1) + 1)
    _, distinct, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return Repeats(torch.from_numpy(distinct), torch.from_numpy(kinds))


def run_encoder(encoder: Any, run_layer: Callable[..., Tensor], tokens: Tensor, attending: Attending) -> list[Tensor]:
    later = [attending._replace(repeats=None)] * (len(encoder.layer) - 1)
    return run_layers(encoder.layer, run_layer, tokens, [attending, *later])


def _layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    return feed_forward(layer, run_as(layer.attention, _attention, tokens, attending))


def _attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    mixed = run_as(block.self, _self_attention, tokens, attending)
    return run_as(block.output, _output, mixed, attending.wanted(tokens))


def _self_attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    return mix(block.query, block.key, block.value, block.dropout, tokens, attending)


def feed_forward(layer: Any, tokens: Tensor) -> Tensor:
    return run_as(layer.output, _output, run_as(layer.intermediate, _intermediate, tokens), tokens)


def _intermediate(block: Any, tokens: Tensor) -> Tensor:
    return project_and_activate(block.dense, block.intermediate_act_fn, tokens)


def _output(block: Any, changes: Tensor, tokens: Tensor) -> Tensor:
    return block.LayerNorm(tokens + drop(block.dropout, project(block.dense, changes)))


def _distilbert_layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    mixed = run_as(layer.attention, _distilbert_attention, tokens, attending)
    tokens = layer.sa_layer_norm(attending.wanted(tokens) + mixed)
    return layer.output_layer_norm(tokens + run_as(layer.ffn, _distilbert_feed_forward, tokens))


def _distilbert_attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    return project(block.out_lin, mix(block.q_lin, block.k_lin, block.v_lin, block.dropout, tokens, attending))


def _distilbert_feed_forward(block: Any, tokens: Tensor) -> Tensor:
    return drop(block.dropout, project(block.lin2, project_and_activate(block.lin1, block.activation, tokens)))


def mix(
    query: nn.Module, key: nn.Module, value: nn.Module, dropout: nn.Dropout, tokens: Tensor, attending: Attending
) -> Tensor:
    """What attention gives the tokens that are wanted."""
    chance = dropout.p if dropout.training else 0.0
    attention = attending.layout.attention
    if attending.first_token_only and isinstance(attention, Groups):  # The other tokens need no query.
        keys, values = _by_head([key, value], tokens, attending)
        [queries] = _by_head([query], attending.wanted(tokens), attending._replace(repeats=None))
        return attention.attend_from_firsts(queries, keys, values, chance, attending.sight)
    queries, keys, values = _by_head([query, key, value], tokens, attending)
    return attending.attend(queries, keys, values, chance)


def _by_head(linears: list[Any], tokens: Tensor, attending: Attending) -> Any:
    """Each layer's output, as (tokens, heads, size). On a device they are one product, as launches are what costs."""
    if attending.repeats is not None and may_stand_in(*linears, kinds=[nn.Linear]):
        distinct = tokens.index_select(0, attending.repeats.distinct)
        outputs = (project(linear, distinct).index_select(0, attending.repeats.kinds) for linear in linears)
        return list(map(attending.by_head, outputs))
    if runs_on_host(tokens) or not may_stand_in(*linears, kinds=[nn.Linear]):
        return [attending.by_head(project(linear, tokens)) for linear in linears]
    weight = torch.cat([linear.weight for linear in linears])
    bias = torch.cat([linear.bias for linear in linears])
    return nn.functional.linear(tokens, weight, bias).unflatten(1, (len(linears), -1, attending.head_size)).unbind(1)
