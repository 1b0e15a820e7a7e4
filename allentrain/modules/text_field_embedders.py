"""Turns all of a text field's tensors into one vector for each token."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.data import TextFieldTensors
from allentrain.modules.seq2vec_encoders import BagOfEmbeddingsEncoder, Seq2VecEncoder
from allentrain.modules.token_embedders import Embedding, TokenEmbedder


class TextFieldEmbedder(nn.Module, Registrable):
    default_implementation = "basic"

    def forward(self, text_field_input: TextFieldTensors, num_wrapping_dims: int = 0, **kwargs: Any) -> Tensor:
        """`num_wrapping_dims` is the number of `ListField`s around the text field."""
        raise NotImplementedError

    def pooled(self, text_field_input: TextFieldTensors, encoder: Seq2VecEncoder, mask: Tensor) -> Tensor:
        """`encoder(self(text_field_input), mask)`, without any work that the encoder makes needless."""
        return encoder(self(text_field_input), mask=mask)

    def get_output_dim(self) -> int:
        raise NotImplementedError


@TextFieldEmbedder.register("basic")
class BasicTextFieldEmbedder(TextFieldEmbedder):
    """Has an embedder under the name of each indexer, and joins their outputs in the order of those names.

    In training, `token_dropout` is the chance that a token's whole vector is dropped.
    """

    def __init__(self, token_embedders: Mapping[str, TokenEmbedder], token_dropout: float = 0.0) -> None:
        super().__init__()
        self._token_dropout = nn.Dropout(token_dropout) if token_dropout else None
        self._arguments = {}
        for name in sorted(token_embedders):
            self.add_module(f"token_embedder_{name}", token_embedders[name])
            self._arguments[name] = set(inspect.signature(token_embedders[name].forward).parameters)

    @property
    def _token_embedders(self) -> dict[str, TokenEmbedder]:
        return {name: getattr(self, f"token_embedder_{name}") for name in self._arguments}

    def get_output_dim(self) -> int:
        return sum(embedder.get_output_dim() for embedder in self._token_embedders.values())

    def pooled(self, text_field_input: TextFieldTensors, encoder: Seq2VecEncoder, mask: Tensor) -> Tensor:
        if type(self) is not BasicTextFieldEmbedder:
            return super().pooled(text_field_input, encoder, mask)
        if type(encoder) is BagOfEmbeddingsEncoder and text_field_input.keys() == self._arguments.keys():
            embedder: Any
            (name, embedder), *others = self._token_embedders.items()
            is_table = type(embedder) is Embedding and embedder.is_plain and not (others or self._token_dropout)
            if is_table and text_field_input[name].keys() == {"tokens"} and _are_unwatched(self, embedder, encoder):
                ids, mode = text_field_input[name]["tokens"], "mean" if encoder._averaged else "sum"
                return nn.functional.embedding_bag(ids, embedder.weight, mode=mode, padding_idx=0)
        hint = encoder.reads_first_token_only and _are_unwatched(self)
        return encoder(self(text_field_input, **({"first_token_only": True} if hint else {})), mask=mask)

    def forward(self, text_field_input: TextFieldTensors, num_wrapping_dims: int = 0, **kwargs: Any) -> Tensor:
        if text_field_input.keys() != self._arguments.keys():
            raise ConfigurationError(
                f"The model's token_embedders ({', '.join(self._arguments)}) must have the same names as "
                f"the reader's token_indexers ({', '.join(sorted(text_field_input))})."
            )
        outputs = []
        for name, embedder in self._token_embedders.items():
            tensors = text_field_input[name]
            wrapping_shape = next(iter(tensors.values())).shape[: num_wrapping_dims + 1]
            if num_wrapping_dims:
                tensors = {key: tensor.flatten(0, num_wrapping_dims) for key, tensor in tensors.items()}
            extras = {key: value for key, value in kwargs.items() if key in self._arguments[name]}
            # A lone tensor goes by position, so that an indexer and an embedder need not agree on its name.
            output = embedder(*tensors.values(), **extras) if len(tensors) == 1 else embedder(**tensors, **extras)
            if output is not None:
                outputs.append(output.unflatten(0, wrapping_shape) if num_wrapping_dims else output)
        vectors = outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)
        if self._token_dropout is None:
            return vectors
        return vectors * self._token_dropout(vectors.new_ones(*vectors.shape[:-1], 1))


def _are_unwatched(*modules: nn.Module) -> bool:
    """Whether no hook and no wrapper expects to see these modules' own inputs and outputs."""
    return not any(each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in modules)
