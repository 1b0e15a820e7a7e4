"""ModernBERT: rotary positions, gated feed-forward layers, and attention that in most layers sees only a window."""

from typing import Any

from torch import Tensor

from allentrain.modules.transformer.attention import Sight
from allentrain.modules.transformer.packed.parts import Attending, Inputs, drop, project, run_layers
from allentrain.nn.fast_paths import run_as


def run(model: Any, inputs: Inputs, attending: Attending) -> list[Tensor]:
    tokens = model.embeddings(input_ids=inputs["input_ids"])[0]
    kinds = [layer.attention_type for layer in model.layers]
    by_kind = {kind: _attending_for(model, kind, tokens, attending) for kind in dict.fromkeys(kinds)}
    *earlier, last = run_layers(model.layers, _layer, tokens, [by_kind[kind] for kind in kinds])
    return [*earlier, model.final_norm(last)]


def _attending_for(model: Any, kind: str, tokens: Tensor, attending: Attending) -> Attending:
    reach = model.config.sliding_window if kind == "sliding_attention" else None
    rotation = model.rotary_emb(tokens, attending.layout.positions[None], kind)
    return attending._replace(sight=Sight(reach=reach), rotation=rotation)


def _layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    tokens = attending.wanted(tokens) + run_as(layer.attn, _attention, layer.attn_norm(tokens), attending)
    return tokens + run_as(layer.mlp, _feed_forward, layer.mlp_norm(tokens))


def _attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    queries, keys, values = attending.by_head(project(block.Wqkv, tokens)).chunk(3, dim=1)
    chance = block.attention_dropout if block.training else 0.0
    mixed = attending.attend(attending.rotated(queries.float()), attending.rotated(keys.float()), values, chance)
    return drop(block.out_drop, project(block.Wo, mixed))


def _feed_forward(block: Any, tokens: Tensor) -> Tensor:
    features, gates = project(block.Wi, tokens).chunk(2, dim=1)
    return project(block.Wo, drop(block.drop, block.act(features) * gates))
