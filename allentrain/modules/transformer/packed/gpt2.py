"""GPT-2."""

from typing import Any

from torch import Tensor

from allentrain.modules.transformer.attention import Sight
from allentrain.modules.transformer.packed.parts import (
    Attending,
    Inputs,
    drop,
    project,
    project_and_activate,
    run_layers,
)
from allentrain.nn.fast_paths import run_as


def run(model: Any, inputs: Inputs, attending: Attending) -> list[Tensor]:
    tokens = model.wte(inputs["input_ids"]) + model.wpe(attending.layout.positions[None])
    if "token_type_ids" in inputs:
        tokens = tokens + model.wte(inputs["token_type_ids"])
    attendings = [attending._replace(sight=Sight(is_causal=True, scale=layer.attn.scaling)) for layer in model.h]
    *earlier, last = run_layers(model.h, _layer, drop(model.drop, tokens[0]), attendings)
    return [*earlier, model.ln_f(last)]


def _layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    tokens = attending.wanted(tokens) + run_as(layer.attn, _attention, layer.ln_1(tokens), attending)
    return tokens + run_as(layer.mlp, _feed_forward, layer.ln_2(tokens))


def _attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    queries, keys, values = attending.by_head(project(block.c_attn, tokens)).chunk(3, dim=1)
    mixed = attending.attend(queries, keys, values, block.attn_dropout.p if block.training else 0.0)
    return drop(block.resid_dropout, project(block.c_proj, mixed))


def _feed_forward(block: Any, tokens: Tensor) -> Tensor:
    return drop(block.dropout, project(block.c_proj, project_and_activate(block.c_fc, block.act, tokens)))
