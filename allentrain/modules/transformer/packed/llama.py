"""Llama, and those with its layers: Mistral, Qwen 2 and 3, and Gemma 1 and 3."""

from typing import Any

from torch import Tensor

from allentrain.modules.transformer.attention import Sight
from allentrain.modules.transformer.packed.parts import Attending, Inputs, project, project_and_activate, run_layers
from allentrain.nn.fast_paths import run_as


def run(model: Any, inputs: Inputs, attending: Attending) -> list[Tensor]:
    config = model.config
    tokens = model.embed_tokens(inputs["input_ids"])[0]
    layers = list(model.layers)[: config.num_hidden_layers]
    kinds = [_kind_of_layer(config, number) for number in range(len(layers))]
    rotations = _rotations(model, kinds, tokens, attending.layout.positions[None])
    attendings = []
    for layer, kind in zip(layers, kinds, strict=True):
        reach = config.sliding_window - 1 if kind == "sliding_attention" else None
        sight = Sight(is_causal=True, reach=reach, scale=layer.self_attn.scaling)
        attendings.append(attending._replace(sight=sight, rotation=rotations[kind]))
    *earlier, last = run_layers(layers, _layer, tokens, attendings)
    return [*earlier, model.norm(last)]


def _kind_of_layer(config: Any, number: int) -> str:
    """By the architecture, as a config may hold keys that its model never reads."""
    if config.model_type in ("qwen2", "qwen3", "gemma3_text"):
        return config.layer_types[number]
    is_sliding = config.model_type == "mistral" and config.sliding_window is not None
    return "sliding_attention" if is_sliding else "full_attention"


def _rotations(model: Any, kinds: list[str], tokens: Tensor, positions: Tensor) -> dict[str, Any]:
    if model.config.model_type == "gemma3_text":
        return {kind: model.rotary_emb(tokens, positions, kind) for kind in dict.fromkeys(kinds)}
    return dict.fromkeys(kinds, model.rotary_emb(tokens, positions))


def _layer(layer: Any, tokens: Tensor, attending: Attending) -> Tensor:
    mixed = run_as(layer.self_attn, _attention, layer.input_layernorm(tokens), attending)
    if hasattr(layer, "post_feedforward_layernorm"):  # Gemma 3 also normalizes what each block gives.
        tokens = attending.wanted(tokens) + layer.post_attention_layernorm(mixed)
        changes = run_as(layer.mlp, _feed_forward, layer.pre_feedforward_layernorm(tokens))
        return tokens + layer.post_feedforward_layernorm(changes)
    tokens = attending.wanted(tokens) + mixed
    return tokens + run_as(layer.mlp, _feed_forward, layer.post_attention_layernorm(tokens))


def _attention(block: Any, tokens: Tensor, attending: Attending) -> Tensor:
    projections = (block.q_proj, block.k_proj, block.v_proj)
    queries, keys, values = (attending.by_head(project(layer, tokens)) for layer in projections)
    if hasattr(block, "q_norm"):
        queries, keys = block.q_norm(queries), block.k_norm(keys)
    chance = block.attention_dropout if block.training else 0.0
    keys, values = (_for_each_query(heads, block.num_key_value_groups) for heads in (attending.rotated(keys), values))
    return project(block.o_proj, attending.attend(attending.rotated(queries), keys, values, chance))


def _for_each_query(heads: Tensor, sharers: int) -> Tensor:
    """Several heads of queries may share one of keys and values."""
    return heads.unsqueeze(2).expand(-1, -1, sharers, -1).flatten(1, 2)


def _feed_forward(block: Any, tokens: Tensor) -> Tensor:
    gates = project_and_activate(block.gate_proj, block.act_fn, tokens)
    return project(block.down_proj, gates * project(block.up_proj, tokens))
