"""What the architectures share. Tokens are (tokens, features), or (tokens, heads, size) within attention."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from allentrain.modules.transformer.attention import Groups, Sight
from allentrain.modules.transformer.packing import Layout
from allentrain.nn.dropout import dropout
from allentrain.nn.fast_paths import may_stand_in, run_as
from allentrain.nn.products import ActivationName, activated_linear, linear, suits_onednn

Inputs = dict[str, Tensor]
"""The packed `input_ids`, and any `token_type_ids`, as a batch of one sequence."""

_ACTIVATIONS: dict[str, ActivationName] = {
    "torch.nn.modules.activation.ReLU": "relu",
    "transformers.activations.GELUActivation": "gelu",
    "transformers.activations.GELUTanh": "gelu_tanh",
    "transformers.activations.NewGELUActivation": "gelu_tanh",
}


class Repeats(NamedTuple):
    """Tokens that have the same vector."""

    distinct: Tensor
    """One token of each kind."""
    kinds: Tensor
    """For each token, its kind's place among those."""


class Attending(NamedTuple):
    """What a layer needs beside its tokens and weights."""

    layout: Layout
    head_size: int
    all_layers: bool
    first_token_only: bool
    sight: Sight = Sight()
    rotation: Sequence[Tensor] = ()
    """The cosines and the sines of rotary positions, each (1, tokens, size)."""
    repeats: Repeats | None = None
    """Only for the first layer, as attention makes all tokens differ."""

    def wanted(self, tokens: Tensor) -> Tensor:
        """Those that the layer gives an output for."""
        return tokens.index_select(0, self.layout.firsts) if self.first_token_only else tokens

    def by_head(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(1, (-1, self.head_size))

    def rotated(self, tokens: Tensor) -> Tensor:
        cosines, sines = (values.transpose(0, 1) for values in self.rotation)
        first_half, second_half = tokens.chunk(2, dim=2)
        return tokens * cosines + torch.cat([-second_half, first_half], dim=2) * sines

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, chance: float) -> Tensor:
        """From every token's query, key and value to the wanted tokens' results. `chance` is that of dropout."""
        queries, keys = queries.to(values.dtype), keys.to(values.dtype)  # Autocast leaves rotations in fp32.
        attention = self.layout.attention
        if self.first_token_only and isinstance(attention, Groups):
            return attention.attend_from_firsts(self.wanted(queries), keys, values, chance, self.sight)
        return self.wanted(attention.attend(queries, keys, values, chance, self.sight))


def first_position(model: Any) -> int:
    """RoBERTa and its kin count positions from after their padding id."""
    padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    return 0 if padding is None else padding + 1


def run_layers(
    layers: Sequence[Any], run_layer: Callable[..., Tensor], tokens: Tensor, attendings: Sequence[Attending]
) -> list[Tensor]:
    """The last layer's output, or all. Each layer has its own `Attending`."""
    outputs = []
    for number, (layer, attending) in enumerate(zip(layers, attendings, strict=True), 1):
        is_last = number == len(layers)
        run: Callable[..., Tensor] = run_as
        if getattr(layer, "gradient_checkpointing", False) and layer.training:
            run = partial(checkpoint, run_as, use_reentrant=False)
        tokens = run(layer, run_layer, tokens, attending if is_last else attending._replace(first_token_only=False))
        if attending.all_layers or is_last:
            outputs.append(tokens)
    return outputs


def project(layer: Any, tokens: Tensor) -> Tensor:
    """`layer(tokens)`, by the quicker library."""
    weight = _weight_for_onednn(layer, tokens)
    return layer(tokens) if weight is None else linear(tokens, weight, layer.bias)


def project_and_activate(layer: Any, activation: Any, tokens: Tensor) -> Tensor:
    name = _ACTIVATIONS.get(_class_path(activation))
    if name is None or not may_stand_in(activation):
        return activation(project(layer, tokens))
    weight = None if torch.is_grad_enabled() else _weight_for_onednn(layer, tokens)
    if weight is not None:
        return activated_linear(tokens, weight, layer.bias, name)
    if name == "gelu" and not torch.is_grad_enabled() and type(layer) is nn.Linear:
        return torch.ops.aten.gelu_(layer(tokens))
    if name == "gelu_tanh":  # GPT-2's own takes eight passes.
        return nn.functional.gelu(project(layer, tokens), approximate="tanh")
    return activation(project(layer, tokens))


def _weight_for_onednn(layer: Any, tokens: Tensor) -> Tensor | None:
    if type(layer) is nn.Linear:
        weight: Tensor = layer.weight
    elif _class_path(layer) == "transformers.pytorch_utils.Conv1D":  # GPT-2's linear layer.
        weight = layer.weight.T
    else:
        return None
    return weight if suits_onednn(tokens, weight) and may_stand_in(layer) else None


def _class_path(module: object) -> str:
    return f"{type(module).__module__}.{type(module).__name__}"


def drop(module: nn.Module, inputs: Tensor) -> Tensor:
    return run_as(module, _drop, inputs) if type(module) is nn.Dropout else module(inputs)


def _drop(module: nn.Dropout, inputs: Tensor) -> Tensor:
    return dropout(inputs, module.p, module.training)
