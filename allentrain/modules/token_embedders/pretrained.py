"""Vectors from a pretrained transformer, for its word pieces or for whole words."""

import inspect
from typing import Any, Literal, Self

import torch
from torch import Tensor
from typing_extensions import override

from allentrain.common.checks import ConfigurationError
from allentrain.data.tokenizers.pretrained import Template
from allentrain.modules.scalar_mix import ScalarMix
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder
from allentrain.modules.transformer.inspection import pieces_of, showing_attention, word_pieces
from allentrain.modules.transformer.packed import can_pack, first_position, run_packed
from allentrain.modules.transformer.tuning import PretrainedLoader
from allentrain.modules.transformer.windows import Windows
from allentrain.nn.fast_paths import may_stand_in, run_as
from allentrain.nn.util import TextTensors

SubTokenMode = Literal["avg", "first"]


@TokenEmbedder.register("pretrained_transformer")
class PretrainedTransformerEmbedder(PretrainedLoader, TokenEmbedder):
    """An input longer than `max_length`, which by default is the model's own limit, is read in windows of that size."""

    def __init__(
        self,
        model_name: str,
        *,
        max_length: int | None = None,
        sub_module: str | None = None,
        eval_mode: bool = False,
        last_layer_only: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(model_name, **kwargs)
        model = self.transformer_model
        self.config = model.config
        if sub_module or self.config.is_encoder_decoder:
            self.transformer_model = model.get_submodule(sub_module or "encoder")
        self._scalar_mix = None if last_layer_only else ScalarMix(self.config.num_hidden_layers)
        self._edges = [len(specials) for specials in Template.of(self.tokenizer, 1).specials]
        positions = getattr(self.config, "max_position_embeddings", None)
        limit = positions and positions - first_position(model)
        if max_length is not None and not sum(self._edges) < max_length <= (limit or max_length):
            raise ConfigurationError(f"max_length must be from {sum(self._edges) + 1} to the model's own {limit}.")
        self._max_length = max_length or limit
        takes_types = "token_type_ids" in inspect.signature(self.transformer_model.forward).parameters
        self._has_types = takes_types and getattr(self.config, "type_vocab_size", 0) > 1
        self.eval_mode = eval_mode
        self.train()

    @override
    def get_output_dim(self) -> int:
        return self.config.hidden_size

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.eval_mode:
            self.transformer_model.eval()
        return self

    def forward(
        self,
        token_ids: Tensor,
        mask: Tensor,
        type_ids: Tensor | None = None,
        segment_concat_mask: None = None,
        first_token_only: bool = False,
    ) -> Tensor:
        """Padding gets zeros. With `first_token_only`, so may every token but the first.

        The windows are made here, so no indexer has a `segment_concat_mask` to give.
        """
        mask, type_ids = mask.bool(), type_ids if self._has_types else None
        if not self._max_length or mask.size(1) <= self._max_length:
            return self._encode(token_ids, mask, type_ids, first_token_only)
        windows = Windows(mask, self._max_length, *self._edges)
        type_ids = None if type_ids is None else windows.cut(type_ids)
        return windows.joined(self._encode(windows.cut(token_ids), windows.mask, type_ids, False)) * mask.unsqueeze(2)

    def _encode(self, token_ids: Tensor, mask: Tensor, type_ids: Tensor | None, first_token_only: bool) -> Tensor:
        model, mix = self.transformer_model, self._scalar_mix
        can_read_ids = may_stand_in(cpu_only=token_ids)
        if can_read_ids and token_ids.max() >= (known := model.get_input_embeddings().num_embeddings):
            raise ConfigurationError(
                f"The model knows {known} pieces, but the text has the id {int(token_ids.max())}. "
                "Give the tokenizer, the indexer and the embedder the same model_name and tokenizer_kwargs."
            )
        if can_pack(model) and mask.any():
            layers = run_as(model, run_packed, token_ids, mask, type_ids, mix is not None, first_token_only)
        else:
            outputs = self._run_padded(token_ids, mask, type_ids, output_hidden_states=mix is not None)
            layers = outputs.hidden_states[1:] if mix else [outputs.last_hidden_state]
            layers = [layer * mask.unsqueeze(2) for layer in layers]
        return mix(layers) if mix else layers[0]

    def attention(self, tokens: TextTensors) -> list[tuple[list[str], Tensor]]:
        """Each text's pieces in its first window, and the last layer's attention among them, as the heads' mean."""
        ids, mask = (each[:, : self._max_length] for each in word_pieces(tokens))
        types = next((each["type_ids"][:, : self._max_length] for each in tokens.values() if "type_ids" in each), None)
        with showing_attention(self.transformer_model):
            weights = self._run_padded(ids, mask, types, output_attentions=True).attentions[-1].mean(1)
        texts = zip(pieces_of(self.tokenizer, ids, mask), weights, strict=True)
        return [(pieces, own[: len(pieces), : len(pieces)]) for pieces, own in texts]

    def _run_padded(self, token_ids: Tensor, mask: Tensor, type_ids: Tensor | None, **options: Any) -> Any:
        types = {} if type_ids is None or not self._has_types else {"token_type_ids": type_ids}
        return self.transformer_model(input_ids=token_ids, attention_mask=mask.long(), **types, **options)


@TokenEmbedder.register("pretrained_transformer_mismatched")
class PretrainedTransformerMismatchedEmbedder(TokenEmbedder):
    """A word's vector is the mean of its pieces', or its first piece's. The other keys are the matched embedder's."""

    forwards_keys_to = PretrainedTransformerEmbedder

    def __init__(self, model_name: str, *, sub_token_mode: SubTokenMode = "avg", **kwargs: Any) -> None:
        super().__init__()
        self._matched_embedder = PretrainedTransformerEmbedder(model_name, **kwargs)
        self.sub_token_mode = sub_token_mode

    @override
    def get_output_dim(self) -> int:
        return self._matched_embedder.get_output_dim()

    def forward(
        self,
        token_ids: Tensor,
        mask: Tensor,
        offsets: Tensor,
        wordpiece_mask: Tensor,
        type_ids: Tensor | None = None,
        segment_concat_mask: None = None,
    ) -> Tensor:
        return pool_words(
            self._matched_embedder(token_ids, wordpiece_mask, type_ids), offsets, mask, self.sub_token_mode
        )


def pool_words(pieces: Tensor, offsets: Tensor, mask: Tensor, mode: SubTokenMode) -> Tensor:
    starts, ends = offsets.unbind(2)
    sizes = (ends - starts + 1).clamp(0, None if mode == "avg" else 1).flatten() * mask.flatten()
    firsts = (starts + torch.arange(len(pieces), device=pieces.device)[:, None] * pieces.size(1)).flatten()
    bags = sizes.cumsum(0) - sizes
    words = torch.repeat_interleave(sizes)
    members = firsts[words] + torch.arange(len(words), device=pieces.device) - bags[words]
    return torch.nn.functional.embedding_bag(members, pieces.flatten(0, 1), bags, mode="mean").unflatten(0, mask.shape)
