"""Runs a BERT-like model's own weights on real tokens only. It is the same function as the model's `forward`."""

from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from allentrain.nn.dropout import dropout

MIN_SHARE_OF_LONGEST = 0.6
"""For attention, sequences are padded in groups, each down to this share of its longest."""


class Layer(NamedTuple):
    query: Any
    key: Any
    value: Any
    attention_dropout: Any
    projection: Any
    projection_dropout: Any
    attention_norm: Any
    expansion: Any
    activation: Any
    contraction: Any
    contraction_dropout: Any
    output_norm: Any


_BERT = Layer(
    *(f"attention.self.{name}" for name in ("query", "key", "value", "dropout")),
    *(f"attention.output.{name}" for name in ("dense", "dropout", "LayerNorm")),
    *(f"intermediate.{name}" for name in ("dense", "intermediate_act_fn")),
    *(f"output.{name}" for name in ("dense", "dropout", "LayerNorm")),
)
_DISTILBERT = Layer(
    *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.dropout"),
    *("attention.out_lin", None, "sa_layer_norm"),
    *("ffn.lin1", "ffn.activation"),
    *("ffn.lin2", "ffn.dropout", "output_layer_norm"),
)
_ARCHITECTURES = {
    **dict.fromkeys(["BertModel", "RobertaModel", "XLMRobertaModel", "CamembertModel"], ("encoder.layer", _BERT)),
    "DistilBertModel": ("transformer.layer", _DISTILBERT),
}


def can_pack(model: Any) -> bool:
    is_known = type(model).__name__ in _ARCHITECTURES and type(model).__module__.startswith("transformers.models.")
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return is_known and not getattr(model.config, "is_decoder", False) and not is_traced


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
    path, paths = _ARCHITECTURES[type(model).__name__]
    modules, outputs = attrgetter(path)(model), []
    for module in modules:
        layer = Layer(*(each and attrgetter(each)(module) for each in paths))
        arguments = (
            layer,
            model.config.num_attention_heads,
            tokens,
            packing,
            first_token_only and module is modules[-1],
        )
        saves_memory = module.gradient_checkpointing and module.training
        tokens = checkpoint(_run_layer, *arguments, use_reentrant=False) if saves_memory else _run_layer(*arguments)
        if all_layers or module is modules[-1]:
            outputs.append(packing.unpacked(tokens))
    return outputs


def _run_layer(layer: Layer, heads: int, tokens: Tensor, packing: Packing, first_token_only: bool) -> Tensor:
    def by_head(linear: nn.Module, inputs: Tensor) -> Tensor:
        return linear(inputs).unflatten(1, (heads, -1))

    keys, values = (packing.grouped(by_head(each, tokens)) for each in (layer.key, layer.value))
    if first_token_only:
        tokens = tokens.index_select(0, packing.firsts)
        queries = list(by_head(layer.query, tokens).unsqueeze(1).split([len(each) for each in keys]))
    else:
        queries = packing.grouped(by_head(layer.query, tokens))
    groups = zip(queries, keys, values, packing.masks, strict=True)
    mixed = torch.cat([_attend(*each, layer.attention_dropout).flatten(2).flatten(0, 1) for each in groups])
    mixed = layer.projection(mixed if first_token_only else packing.ungrouped(mixed))
    tokens = layer.attention_norm(tokens + _drop(layer.projection_dropout, mixed))
    changes = layer.contraction(layer.activation(layer.expansion(tokens)))
    return layer.output_norm(tokens + _drop(layer.contraction_dropout, changes))


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, drop: nn.Dropout) -> Tensor:
    """All three, and the result, are (sequences, tokens, heads, size)."""
    queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
    mask, chance = mask[:, None, None], drop.p if drop.training else 0.0
    if chance and queries.is_cpu:  # torch's fused kernel for the CPU has no dropout.
        scores = torch.add(torch.where(mask, 0.0, -torch.inf), queries @ keys.mT, alpha=keys.size(-1) ** -0.5)
        return (dropout(scores.softmax(-1), chance) @ values).transpose(1, 2)
    return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, chance).transpose(1, 2)


def _drop(module: nn.Dropout | None, inputs: Tensor) -> Tensor:
    return inputs if module is None else dropout(inputs, module.p, module.training)
