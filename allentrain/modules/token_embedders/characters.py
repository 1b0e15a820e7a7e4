"""A vector for each word, from its characters."""

from typing import Annotated, Any, override

import numpy as np
import torch
from torch import Tensor, nn

from allentrain.common import After
from allentrain.common.checks import check_dimensions_match
from allentrain.common.config import defaults
from allentrain.modules.seq2vec_encoders import Seq2VecEncoder
from allentrain.modules.time_distributed import TimeDistributed
from allentrain.modules.token_embedders.embedding import Embedding
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder
from allentrain.nn import Dropout
from allentrain.nn.fast_paths import all_within, may_stand_in, promises, runs_on_host
from allentrain.nn.host import on_both, on_host, to_device
from allentrain.nn.sparse_ids import as_dense, flatten_leading

MAX_SHARED_WIDTH = 128
"""Up to this many characters, all of a batch's words are padded to the longest."""
_NARROWEST_GROUP = 32


class CharacterEmbedding(Embedding):
    """A table with a vector for each character.

    Args:
        embedding_dim: The size of each character's vector.
        vocab_namespace: The part of the vocabulary that lists the characters, which must be the indexer's `namespace`.
            Unset, it is `token_characters`.
    """

    def __init__(self, embedding_dim: int, vocab_namespace: str | None = None, **kwargs: Any) -> None:
        namespace = vocab_namespace or defaults.current()["character_namespace"]
        super().__init__(embedding_dim, vocab_namespace=namespace, **kwargs)

    @classmethod
    def choose_implementation(cls, name: object) -> tuple[type, str | None, str]:
        if name in (None, "embedding"):
            return cls, None, "the embedding"
        return Embedding.choose_implementation(name)


@TokenEmbedder.register("character_encoding")
class TokenCharactersEncoder(TokenEmbedder):
    """Makes each word's vector from its characters, so that an unknown word has one too.

    Args:
        embedding: Gives each character a vector.
        encoder: Makes one vector of a word's characters' vectors. `cnn` is the usual choice.
        dropout: In training, the chance that a feature of a word's vector is dropped.
    """

    takes_sparse_ids = True

    def __init__(
        self,
        embedding: CharacterEmbedding | Embedding,
        encoder: Annotated[Seq2VecEncoder, After("embedding")],
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_dimensions_match(
            embedding.get_output_dim(),
            encoder.get_input_dim(),
            "the embedding's output size",
            "the encoder's input size",
        )
        self._embedding = TimeDistributed(embedding)
        self._encoder = TimeDistributed(encoder)
        self._dropout = Dropout(dropout)
        self._output_dim = encoder.get_output_dim()

    @override
    def get_output_dim(self) -> int:
        return self._output_dim

    def forward(self, token_characters: Tensor) -> Tensor:
        if isinstance(table := self._embedding._module, Embedding) and not runs_on_host(token_characters):
            table.check_ids(token_characters)  # The table itself gets them reshaped, with no copy on the host.
        parts = all_within(self._embedding) + all_within(self._encoder)
        # Groups vary in number from batch to batch, which a wrapper that talks to other processes cannot follow.
        if token_characters.size(-1) > MAX_SHARED_WIDTH and may_stand_in(*parts):
            encoded = self._encode_by_length(token_characters)
        elif runs_on_host(token_characters) and self._may_share_repeats(parts):  # A GPU does them all as quickly.
            words, places = _distinct_rows(_words_of(token_characters))
            encoded = nn.functional.embedding(places, self._encode(words))
        else:
            encoded = self._encode(on_both(_words_of, token_characters))
        return self._dropout(encoded.unflatten(0, token_characters.shape[:-1]))

    def _encode(self, words: Tensor) -> Tensor:
        return self._encoder(self._embedding(words.unsqueeze(0)), on_both(_mask_of, words)).squeeze(0)

    def _may_share_repeats(self, parts: list[nn.Module]) -> bool:
        # An encoder with dropout of its own must see each occurrence of a word.
        has_no_dropout = promises(self._encoder._module, "has_no_dropout")
        if self.training and (not has_no_dropout or self._embedding._module.scale_grad_by_freq):
            return False
        return may_stand_in(*parts, through_wrappers=True)

    def _encode_by_length(self, token_characters: Tensor) -> Tensor:
        """Pads each word only to the longest of about its own length."""
        device = token_characters.device
        characters = flatten_leading(on_host(token_characters).to_sparse(), token_characters.dim() - 2)
        words, places = characters.indices()
        ids = characters.values()
        lengths = ids.new_zeros(len(characters)).scatter_reduce_(0, words, places + 1, "amax")
        groups = lengths.clamp(min=_NARROWEST_GROUP).log2().ceil()
        encoded, order = [], []
        for group in groups.unique():
            is_member = groups == group
            row_of_word = is_member.cumsum(0) - 1
            is_own = is_member[words]
            width = max(_NARROWEST_GROUP, int(lengths[is_member].max()))
            padded = ids.new_zeros(int(is_member.sum()), width)
            padded[row_of_word[words[is_own]], places[is_own]] = ids[is_own]
            encoded.append(self._encode(to_device(padded, device)))
            order.append(is_member.nonzero().squeeze(1))
        return nn.functional.embedding(to_device(torch.cat(order).argsort(), device), torch.cat(encoded))


def _words_of(token_characters: Tensor) -> Tensor:
    return as_dense(token_characters).flatten(0, -2)


def _mask_of(words: Tensor) -> Tensor:
    return words.unsqueeze(0) != 0


def _distinct_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows, and each row's place among them."""
    # torch compares rows one tensor at a time. NumPy compares them as strings of bytes.
    array = np.ascontiguousarray(rows.numpy())
    as_bytes = array.view(f"V{array.strides[0]}").ravel()
    _, first, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    return rows[torch.from_numpy(first)], torch.from_numpy(places)
