"""Vectors from a pretrained transformer, for its word pieces or for whole words."""

from typing import Any, Literal, Self, override

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError
from allentrain.common.config.signatures import signature_of
from allentrain.data.tokenizers.pretrained import Template
from allentrain.modules.scalar_mix import ScalarMix
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder
from allentrain.modules.transformer.inspection import pieces_of, showing_attention, word_pieces
from allentrain.modules.transformer.masks import padding_known
from allentrain.modules.transformer.packed import can_pack, first_position, run_packed
from allentrain.modules.transformer.tuning import PretrainedLoader
from allentrain.modules.transformer.windows import Windows
from allentrain.nn.fast_paths import may_stand_in, run_as
from allentrain.nn.host import host_copy, on_both, on_host, to_device
from allentrain.nn.util import TextTensors

SubTokenMode = Literal["avg", "first"]


@TokenEmbedder.register("pretrained_transformer")
class PretrainedTransformerEmbedder(PretrainedLoader, TokenEmbedder):
    """A pretrained transformer's vector for each word piece.

    Args:
        max_length: The most pieces, with the special ones, that the model reads at once. A longer text is read in
            windows of this size. Unset, it is the model's own limit.
        sub_module: The name of the part of the model to run. Unset, that is the whole model or, of an encoder-decoder,
            its encoder.
        eval_mode: Keeps the transformer's dropout off in training too.
        last_layer_only: If false, the vectors are a learned weighted average of all layers' outputs.
    """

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
        self._specials_before, self._specials_after = map(len, Template.of(self.tokenizer, 1).specials)
        self._max_length = _window_size(model, max_length, self._specials_before + self._specials_after)
        takes_types = "token_type_ids" in signature_of(self.transformer_model.forward).parameters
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
        mask = on_both(Tensor.bool, mask)
        if not self._has_types:
            type_ids = None
        if not self._max_length or mask.size(1) <= self._max_length:
            return self._encode(token_ids, mask, type_ids, first_token_only)
        windows = Windows(mask, self._max_length, self._specials_before, self._specials_after)
        if type_ids is not None:
            type_ids = windows.cut(type_ids)
        vectors = self._encode(windows.cut(token_ids), windows.mask, type_ids, first_token_only=False)
        return windows.joined(vectors) * mask.unsqueeze(2)

    def _encode(self, token_ids: Tensor, mask: Tensor, type_ids: Tensor | None, first_token_only: bool) -> Tensor:
        model = self.transformer_model
        mix = self._scalar_mix
        if may_stand_in() and (known_ids := host_copy(token_ids)) is not None:
            _check_ids(model, known_ids)
        if can_pack(model, token_ids, mask):
            layers = run_as(model, run_packed, token_ids, mask, type_ids, mix is not None, first_token_only)
        else:
            outputs = self._run_padded(token_ids, mask, type_ids, output_hidden_states=mix is not None)
            layers = outputs.hidden_states[1:] if mix else [outputs.last_hidden_state]
            layers = [layer * mask.unsqueeze(2) for layer in layers]
        return mix(layers) if mix else layers[0]

    def attention(self, tokens: TextTensors) -> list[tuple[list[str], Tensor]]:
        """Each text's pieces in its first window, and the last layer's attention among them, as the heads' mean."""
        first_window = slice(self._max_length)
        ids, mask = (tensor[:, first_window] for tensor in word_pieces(tokens))
        all_types = (tensors["type_ids"][:, first_window] for tensors in tokens.values() if "type_ids" in tensors)
        with showing_attention(self.transformer_model):
            outputs = self._run_padded(ids, mask, next(all_types, None), output_attentions=True)
        texts = zip(pieces_of(self.tokenizer, ids, mask), outputs.attentions[-1].mean(1), strict=True)
        return [(pieces, weights[: len(pieces), : len(pieces)]) for pieces, weights in texts]

    def _run_padded(self, token_ids: Tensor, mask: Tensor, type_ids: Tensor | None, **options: Any) -> Any:
        if type_ids is not None and self._has_types:
            options["token_type_ids"] = type_ids
        with padding_known(mask):
            return self.transformer_model(input_ids=token_ids, attention_mask=mask.long(), **options)


def _window_size(model: Any, max_length: int | None, num_specials: int) -> int | None:
    """The most pieces that are read at once. `None` if neither the config nor the model has a limit."""
    positions = getattr(model.config, "max_position_embeddings", None)
    limit = positions - first_position(model) if positions else None
    if max_length is None:
        return limit
    if not num_specials < max_length <= (limit or max_length):
        raise ConfigurationError(f"max_length must be from {num_specials + 1} to the model's own {limit}.")
    return max_length


def _check_ids(model: Any, token_ids: Tensor) -> None:
    known = model.get_input_embeddings().num_embeddings
    if token_ids.max() >= known:
        raise ConfigurationError(
            f"The model knows {known} pieces, but the text has the id {int(token_ids.max())}. "
            "Give the tokenizer, the indexer and the embedder the same model_name and tokenizer_kwargs."
        )


@TokenEmbedder.register("pretrained_transformer_mismatched")
class PretrainedTransformerMismatchedEmbedder(TokenEmbedder):
    """A pretrained transformer's vector for each whole word, as a tagger needs. Use the indexer of this name.

    Args:
        model_name: The model's name on the Hugging Face Hub, or its folder. The reader's indexer needs the same.
        sub_token_mode: Whether a word's vector is the mean of its pieces' (`avg`) or its first piece's (`first`).
    """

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
        pieces = self._matched_embedder(token_ids, wordpiece_mask, type_ids)
        return pool_words(pieces, offsets, mask, self.sub_token_mode)


def pool_words(pieces: Tensor, offsets: Tensor, mask: Tensor, mode: SubTokenMode) -> Tensor:
    """Each word's vector, from its pieces'. `offsets` has each word's first and last piece."""
    starts, ends = on_host(offsets).unbind(2)
    most_pieces = None if mode == "avg" else 1
    sizes = (ends - starts + 1).clamp(0, most_pieces).flatten() * on_host(mask).flatten()
    # From here on, all texts are laid end to end. Each word is a bag, whose members are its pieces.
    text_starts = torch.arange(len(pieces))[:, None] * pieces.size(1)
    first_pieces = (starts + text_starts).flatten()
    bag_starts = sizes.cumsum(0) - sizes
    word_of_member = torch.repeat_interleave(sizes)
    place_in_word = torch.arange(len(word_of_member)) - bag_starts[word_of_member]
    members = first_pieces[word_of_member] + place_in_word
    members, bag_starts = (to_device(indices, pieces.device) for indices in (members, bag_starts))
    words = torch.nn.functional.embedding_bag(members, pieces.flatten(0, 1), bag_starts, mode="mean")
    return words.unflatten(0, mask.shape)
