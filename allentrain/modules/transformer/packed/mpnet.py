"""MPNet: BERT's layers, with a learned bias on attention for each distance between two tokens."""

from typing import Any

import torch
from torch import Tensor

from allentrain.modules.transformer.attention import Groups, Sight
from allentrain.modules.transformer.packed import bert
from allentrain.modules.transformer.packed.parts import Attending, Inputs, drop, project
from allentrain.nn.fast_paths import run_as


def run(model: Any, inputs: Inputs, attending: Attending) -> list[Tensor]:
    return run_as(model.encoder, _encoder, *bert.embed(model, inputs, attending))


def _encoder(encoder: Any, tokens: Tensor, attending: Attending) -> list[Tensor]:
    groups = attending.layout.attention
    assert isinstance(groups, Groups)
    places = torch.arange(groups.widest, device=tokens.device)
    buckets = encoder.relative_position_bucket(places - places[:, None])
    bias = encoder.relative_attention_bias(buckets).permute(2, 0, 1).contiguous()
    return bert.run_encoder(encoder, _layer, tokens, attending._replace(sight=Sight(bias=bias)))


def _layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    return bert.feed_forward(layer, run_as(layer.attention, _attention, tokens, attending))


def _attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    mixed = run_as(block.attn, _self_attention, tokens, attending)
    return block.LayerNorm(attending.wanted(tokens) + drop(block.dropout, mixed))


def _self_attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    return project(block.o, bert.mix(block.q, block.k, block.v, block.dropout, tokens, attending))
