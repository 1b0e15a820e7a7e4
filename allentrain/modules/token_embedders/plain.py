"""Embedders with no table of vectors."""

from typing import override

from torch import Tensor, nn

from allentrain.data import Vocabulary
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder


@TokenEmbedder.register("pass_through")
class PassThroughTokenEmbedder(TokenEmbedder):
    """Passes its input on, for an indexer that already gives vectors.

    Args:
        hidden_dim: The size of the indexer's vectors.
    """

    def __init__(self, hidden_dim: int) -> None:
        super().__init__()
        self.hidden_dim = hidden_dim

    @override
    def get_output_dim(self) -> int:
        return self.hidden_dim

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens


@TokenEmbedder.register("empty")
class EmptyEmbedder(TokenEmbedder):
    """For an indexer whose tensors the model uses in some other way."""

    def __init__(self) -> None:
        super().__init__()

    @override
    def get_output_dim(self) -> int:
        return 0

    def forward(self, *inputs: Tensor, **named_inputs: Tensor) -> None:
        return None


@TokenEmbedder.register("bag_of_word_counts")
class BagOfWordCountsTokenEmbedder(TokenEmbedder):
    """Gives one vector for a whole text: how often it has each word of the vocabulary.

    Args:
        vocab_namespace: The part of the vocabulary whose words are counted, which must be the indexer's `namespace`.
        projection_dim: Adds a linear layer from the counts to this size.
        ignore_oov: Leaves out words that are not in the vocabulary, which otherwise share one count.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        vocab_namespace: str = "tokens",
        projection_dim: int | None = None,
        ignore_oov: bool = False,
    ) -> None:
        super().__init__()
        self.vocab_size = vocab.get_vocab_size(vocab_namespace)
        self._ignored_id = vocab.get_token_index(vocab._oov_token, vocab_namespace) if ignore_oov else 0
        self._projection = nn.Linear(self.vocab_size, projection_dim) if projection_dim else None
        self.output_dim = projection_dim or self.vocab_size

    @override
    def get_output_dim(self) -> int:
        return self.output_dim

    def forward(self, inputs: Tensor) -> Tensor:
        is_counted = ((inputs != 0) & (inputs != self._ignored_id)).float()
        counts = is_counted.new_zeros(len(inputs), self.vocab_size).scatter_add_(1, inputs, is_counted)
        return counts if self._projection is None else self._projection(counts)
