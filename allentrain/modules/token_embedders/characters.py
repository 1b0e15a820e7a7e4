"""A vector for each word, from its characters."""

from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common import After, defaults
from allentrain.common.checks import check_dimensions_match
from allentrain.modules.seq2vec_encoders import BagOfEmbeddingsEncoder, CnnEncoder, Seq2VecEncoder
from allentrain.modules.time_distributed import TimeDistributed
from allentrain.modules.token_embedders.embedding import Embedding
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder
from allentrain.nn import Dropout


class CharacterEmbedding(Embedding):
    """An embedding whose namespace is by default `token_characters`."""

    def __init__(self, embedding_dim: int, vocab_namespace: str | None = None, **kwargs: Any) -> None:
        namespace = vocab_namespace or defaults.current()["character_namespace"]
        super().__init__(embedding_dim, vocab_namespace=namespace, **kwargs)

    @classmethod
    def choose_implementation(cls, name: object) -> tuple[type, str | None, str]:
        return (cls, None, "the embedding") if name in (None, "embedding") else Embedding.choose_implementation(name)


@TokenEmbedder.register("character_encoding")
class TokenCharactersEncoder(TokenEmbedder):
    """Embeds each word's characters and encodes them."""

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
        # An encoder with dropout of its own must see each occurrence of a word.
        self._shares_repeats = (
            type(encoder) in (CnnEncoder, BagOfEmbeddingsEncoder) and not embedding.scale_grad_by_freq
        )

    @override
    def get_output_dim(self) -> int:
        return self._output_dim

    def forward(self, token_characters: Tensor) -> Tensor:
        words, places = token_characters.flatten(0, -2), None
        if self._shares_repeats or not self.training:
            words, places = _distinct_rows(words)
        encoded = self._encoder._module(self._embedding._module(words), words != 0)
        if places is not None:
            encoded = nn.functional.embedding(places, encoded)
        return self._dropout(encoded.unflatten(0, token_characters.shape[:-1]))


def _distinct_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    if not rows.is_cpu or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return rows.unique(dim=0, return_inverse=True)
    # On the CPU, torch compares rows one tensor at a time. NumPy compares them as strings of bytes.
    array = np.ascontiguousarray(rows.numpy())
    _, first, places = np.unique(array.view(f"V{array.strides[0]}").ravel(), return_index=True, return_inverse=True)
    return rows[torch.from_numpy(first)], torch.from_numpy(places)
