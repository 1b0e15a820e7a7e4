"""Turns all of a text field's tensors into one vector for each token."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.signatures import signature_of
from allentrain.data import TextFieldTensors
from allentrain.modules.seq2vec_encoders import BagOfEmbeddingsEncoder, Seq2VecEncoder
from allentrain.modules.token_embedders import Embedding, TokenEmbedder
from allentrain.nn.fast_paths import all_within, may_stand_in, promises, runs_on_host
from allentrain.nn.sparse_ids import as_dense, flatten_leading


class TextFieldEmbedder(nn.Module, Registrable):
    """Turns all of a text field's tensors into one vector for each token."""

    default_implementation = "basic"

    def forward(self, text_field_input: TextFieldTensors, num_wrapping_dims: int = 0, **kwargs: Any) -> Tensor:
        """`num_wrapping_dims` is the number of `ListField`s around the text field."""
        raise NotImplementedError

    def pooled(self, text_field_input: TextFieldTensors, encoder: Seq2VecEncoder, mask: Tensor) -> Tensor:
        """`encoder(self(text_field_input), mask)`, without any work that the encoder makes needless."""
        return encoder(self(text_field_input), mask=mask)

    def check_ids(self, text_field_input: TextFieldTensors) -> None:
        """For a caller that replays the embedders, so that their own checks do not run."""

    def get_output_dim(self) -> int:
        raise NotImplementedError


@TextFieldEmbedder.register("basic")
class BasicTextFieldEmbedder(TextFieldEmbedder):
    """Embeds each indexer's ids, and joins the vectors in the alphabetical order of the indexers' names.

    Args:
        token_embedders: An embedder for each of the reader's `token_indexers`, under the same name.
        token_dropout: In training, the chance that a token's whole vector is dropped.
    """

    is_replayable = True

    def __init__(self, token_embedders: Mapping[str, TokenEmbedder], token_dropout: float = 0.0) -> None:
        super().__init__()
        self._token_dropout = nn.Dropout(token_dropout) if token_dropout else None
        self._arguments = {}
        for name in sorted(token_embedders):
            self.add_module(f"token_embedder_{name}", token_embedders[name])
            self._arguments[name] = set(signature_of(token_embedders[name].forward).parameters)

    @property
    def _token_embedders(self) -> dict[str, TokenEmbedder]:
        return {name: getattr(self, f"token_embedder_{name}") for name in self._arguments}

    def get_output_dim(self) -> int:
        return sum(embedder.get_output_dim() for embedder in self._token_embedders.values())

    def pooled(self, text_field_input: TextFieldTensors, encoder: Seq2VecEncoder, mask: Tensor) -> Tensor:
        if type(encoder) is BagOfEmbeddingsEncoder and self._is_one_bag(text_field_input, encoder):
            table: Any
            [(name, table)] = self._token_embedders.items()
            table.check_ids(text_field_input[name]["tokens"])
            mode = "mean" if encoder._averaged else "sum"
            return nn.functional.embedding_bag(text_field_input[name]["tokens"], table.weight, mode=mode, padding_idx=0)
        if promises(encoder, "reads_first_token_only") and self._may_skip_later_tokens(encoder):
            return encoder(self(text_field_input, first_token_only=True), mask=mask)
        return super().pooled(text_field_input, encoder, mask)

    def check_ids(self, text_field_input: TextFieldTensors) -> None:
        for name, embedder in self._token_embedders.items():
            if isinstance(embedder, Embedding):
                for ids in text_field_input.get(name, {}).values():
                    embedder.check_ids(ids)

    def _is_one_bag(self, text_field_input: TextFieldTensors, encoder: Seq2VecEncoder) -> bool:
        """Whether the embedder and the encoder together do no more than torch's `embedding_bag`."""
        if len(self._arguments) != 1 or self._token_dropout or text_field_input.keys() != self._arguments.keys():
            return False
        table: Any
        [(name, table)] = self._token_embedders.items()
        if not may_stand_in(self, table, encoder, kinds=[BasicTextFieldEmbedder, Embedding, BagOfEmbeddingsEncoder]):
            return False
        tensors = text_field_input[name]
        return table.is_plain and tensors.keys() == {"tokens"} and runs_on_host(tensors["tokens"])

    def _may_skip_later_tokens(self, encoder: Seq2VecEncoder) -> bool:
        if not may_stand_in(self, kinds=[BasicTextFieldEmbedder], through_wrappers=True):
            return False
        return may_stand_in(*self.children(), *all_within(encoder), through_wrappers=True)

    def forward(self, text_field_input: TextFieldTensors, num_wrapping_dims: int = 0, **kwargs: Any) -> Tensor:
        if text_field_input.keys() != self._arguments.keys():
            raise ConfigurationError(
                f"The model's token_embedders ({', '.join(self._arguments)}) must have the same names as "
                f"the reader's token_indexers ({', '.join(sorted(text_field_input))})."
            )
        outputs = []
        for name, embedder in self._token_embedders.items():
            extras = {key: value for key, value in kwargs.items() if key in self._arguments[name]}
            output = _embed(embedder, text_field_input[name], num_wrapping_dims, extras)
            if output is not None:
                outputs.append(output)
        vectors = outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)
        if self._token_dropout is None:
            return vectors
        return vectors * self._token_dropout(vectors.new_ones(*vectors.shape[:-1], 1))


def _embed(
    embedder: TokenEmbedder, tensors: Mapping[str, Tensor], num_wrapping_dims: int, extras: dict[str, Any]
) -> Tensor | None:
    """One indexer's vectors. The embedder sees the texts of all `ListField`s as one batch."""
    wrapping_shape = next(iter(tensors.values())).shape[: num_wrapping_dims + 1]
    if not promises(embedder, "takes_sparse_ids"):
        tensors = {key: as_dense(tensor) for key, tensor in tensors.items()}
    if num_wrapping_dims:
        tensors = {key: flatten_leading(tensor, num_wrapping_dims) for key, tensor in tensors.items()}
    # A lone tensor goes by position, so that an indexer and an embedder need not agree on its name.
    output = embedder(*tensors.values(), **extras) if len(tensors) == 1 else embedder(**tensors, **extras)
    if output is None or not num_wrapping_dims:
        return output
    return output.unflatten(0, wrapping_shape)
