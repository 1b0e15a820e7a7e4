"""Ids for a pretrained model, from its own word pieces or from whole words."""

from typing import Any, override

import numpy as np
import torch

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError
from allentrain.common.config import defaults
from allentrain.data.piece_column import PieceColumn
from allentrain.data.ragged import Ints, Ragged
from allentrain.data.token_indexers.token_indexer import IndexedTokenList, TokenIndexer
from allentrain.data.token_indexers.word_table import WordTable
from allentrain.data.tokenizers import Token
from allentrain.data.tokenizers.pretrained import Template
from allentrain.data.vocabulary import TokenCounts, Vocabulary
from allentrain.nn import cached_transformers


class _ModelIndexer(TokenIndexer):
    """The ids are the model's own, so they need no vocabulary.

    Args:
        model_name: The model's name on Hugging Face, or its folder. It must be the embedder's model.
        namespace: Does nothing, as the ids are the model's own. It is accepted for AllenNLP's configs.
        max_length: Does nothing: it is the embedder's `max_length` that cuts a long text into windows. It is accepted
            for AllenNLP's configs.
        tokenizer_kwargs: Passed on to transformers' `AutoTokenizer.from_pretrained`, such as `{do_lower_case: false}`.
    """

    def __init__(
        self,
        model_name: str,
        namespace: str = "tags",
        max_length: int | None = None,
        tokenizer_kwargs: JsonDict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._tokenizer = cached_transformers.get_tokenizer(model_name, **tokenizer_kwargs or {})
        usual = defaults.current()
        self._adds_space = (tokenizer_kwargs or {}).get("add_prefix_space", usual["space_before_words"])
        self._empty_word = [self._tokenizer.unk_token_id or 0] if usual["unknown_piece_for_empty_words"] else []

    @override
    def count_vocab_items(self, token: Token, counter: TokenCounts) -> None:
        pass


@TokenIndexer.register("pretrained_transformer")
class PretrainedTransformerIndexer(_ModelIndexer):
    """Gives a pretrained model's ids for the tokens of the `pretrained_transformer` tokenizer."""

    @property
    def column_for_pending_tokens(self) -> type[PieceColumn] | None:
        return PieceColumn if type(self) is PretrainedTransformerIndexer else None

    @override
    def tokens_to_indices(self, tokens: list[Token], vocabulary: Vocabulary) -> IndexedTokenList:
        to_id = self._tokenizer.backend_tokenizer.token_to_id
        ids = [to_id(token.ensure_text()) if token.text_id is None else token.text_id for token in tokens]
        if None in ids:
            raise ConfigurationError(
                "The pretrained_transformer indexer needs the tokenizer of that name. "
                "For words, use the pretrained_transformer_mismatched indexer and embedder."
            )
        return {
            "token_ids": ids,
            "mask": [True] * len(tokens),
            "type_ids": [token.type_id or 0 for token in tokens],
        }

    @override
    def indices_to_tokens(self, indexed_tokens: IndexedTokenList, vocabulary: Vocabulary) -> list[Token]:
        ids = indexed_tokens["token_ids"]
        pieces = zip(self._tokenizer.convert_ids_to_tokens(ids), ids, indexed_tokens["type_ids"], strict=True)
        return [Token(text, text_id=text_id, type_id=type_id) for text, text_id, type_id in pieces]

    @override
    def get_empty_token_list(self) -> IndexedTokenList:
        return {"token_ids": [], "mask": [], "type_ids": []}


@TokenIndexer.register("pretrained_transformer_mismatched")
class PretrainedTransformerMismatchedIndexer(_ModelIndexer):
    """Cuts words into pieces. `mask` is for the words, and `offsets` has each one's first and last piece.

    A word that yields no piece, such as a zero-width space, becomes the unknown piece.
    """

    @property
    def is_word_by_word(self) -> bool:
        return type(self) is PretrainedTransformerMismatchedIndexer

    @override
    def word_table(self, tokens: list[Token], vocabulary: Vocabulary) -> "PieceTable":
        backend = self._tokenizer.backend_tokenizer
        # Byte-level models have seen a word after a space, and mark that in its first piece.
        wants_space = type(backend.pre_tokenizer).__name__ == "ByteLevel" and not backend.pre_tokenizer.add_prefix_space
        space = " " if self._adds_space and wants_space else ""
        words = [space + token.ensure_text() for token in tokens]
        encodings = backend.encode_batch_fast(words, add_special_tokens=False)
        pieces = [encoding.ids or self._empty_word for encoding in encodings]
        return PieceTable(pieces, Template.of(self._tokenizer, 1), max(1, self._token_min_padding_length))

    @override
    def tokens_to_indices(self, tokens: list[Token], vocabulary: Vocabulary) -> IndexedTokenList:
        tensors = self.word_table(tokens, vocabulary).tensors(np.arange(len(tokens))[None])
        return {name: tensor[0].tolist() for name, tensor in tensors.items()}

    @override
    def get_empty_token_list(self) -> IndexedTokenList:
        return {name: [] for name in ("token_ids", "mask", "type_ids", "wordpiece_mask", "offsets")}

    @override
    def as_padded_tensor_dict(
        self, tokens: IndexedTokenList, padding_lengths: dict[str, int]
    ) -> dict[str, torch.Tensor]:
        num_missing = padding_lengths["offsets"] - len(tokens["offsets"])
        offsets = tokens["offsets"] + [[0, 0]] * num_missing
        others = {name: values for name, values in tokens.items() if name != "offsets"}
        return super().as_padded_tensor_dict(others, padding_lengths) | {"offsets": torch.tensor(offsets)}


class PieceTable(WordTable):
    """Each distinct word's pieces."""

    def __init__(self, pieces: list[list[int]], template: Template, min_length: int) -> None:
        super().__init__(Ragged.from_rows([*pieces, []]), len(pieces), min_length)
        before, after = template.specials
        self._before = np.array([token.text_id for token in before], int)
        self._after = np.array([token.text_id for token in after], int)
        self._type_id = template.type_ids[0]

    @override
    def tensors(self, words: Ints) -> dict[str, torch.Tensor]:
        sizes = self.entries.offsets[words + 1] - self.entries.offsets[words]
        is_word = words != self._padding
        # Each row is the special tokens before the text, its words' pieces up to `text_end`, those after, and padding.
        ends = len(self._before) + sizes.cumsum(1)
        text_end = len(self._before) + sizes.sum(1, keepdims=True)
        places = np.arange(max(1, text_end.max() + len(self._after)))
        ids = np.zeros((len(words), len(places)), np.int64)
        ids[:, : len(self._before)] = self._before
        ids[(places >= len(self._before)) & (places < text_end)] = self.entries.joined(words.ravel())
        np.put_along_axis(ids, text_end + np.arange(len(self._after)), self._after, 1)
        is_piece = places < text_end + len(self._after)
        arrays = {
            "token_ids": ids,
            "mask": is_word,
            "type_ids": np.where(is_piece, self._type_id, 0),
            "wordpiece_mask": is_piece,
            "offsets": np.where(is_word[..., None], np.stack([ends - sizes, ends - 1], 2), 0),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
