"""A table of vectors."""

import logging

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common.checks import ConfigurationError, check_dimensions_match, check_positive, suggest
from allentrain.data import Vocabulary
from allentrain.data.word_vectors import read_vectors
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder

logger = logging.getLogger(__name__)


@TokenEmbedder.register("embedding")
class Embedding(TokenEmbedder):
    """Has a row for each string of `vocab_namespace`, or `num_embeddings` rows.

    Words that `pretrained_file` lacks are drawn with the mean and spread of those that it has.
    """

    def __init__(
        self,
        embedding_dim: int,
        num_embeddings: int | None = None,
        projection_dim: int | None = None,
        weight: Tensor | None = None,
        padding_index: int | None = None,
        trainable: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        vocab_namespace: str = "tokens",
        pretrained_file: str | None = None,
        vocab: Vocabulary | None = None,
    ) -> None:
        super().__init__()
        check_positive(embedding_dim=embedding_dim, num_embeddings=num_embeddings, projection_dim=projection_dim)
        self._follows_vocab = num_embeddings is None and weight is None
        if num_embeddings is None:
            num_embeddings = len(weight) if weight is not None else _size_of(vocab, vocab_namespace)
        if pretrained_file is not None:
            if vocab is None or weight is not None:
                raise ConfigurationError("pretrained_file needs a vocab, and cannot be combined with weight.")
            weight = _pretrained_weight(
                pretrained_file, vocab.get_token_to_index_vocabulary(vocab_namespace), embedding_dim
            )
        elif weight is None:
            weight = nn.init.xavier_uniform_(torch.empty(num_embeddings, embedding_dim))
        if weight.shape != (num_embeddings, embedding_dim):
            raise ConfigurationError(f"The weight is {list(weight.shape)}, not {[num_embeddings, embedding_dim]}.")
        self.weight = nn.Parameter(weight, requires_grad=trainable)
        if padding_index is not None:
            self.weight.data[padding_index] = 0
        self.num_embeddings = num_embeddings
        self.vocab_namespace = vocab_namespace
        self.padding_index = padding_index
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        self.output_dim = projection_dim or embedding_dim
        self._projection = nn.Linear(embedding_dim, projection_dim) if projection_dim else None

    @property
    def is_plain(self) -> bool:
        """Whether it only looks rows up, and their gradients are the usual ones."""
        return not (self.max_norm or self._projection or self.scale_grad_by_freq or self.sparse or self.padding_index)

    @override
    def get_output_dim(self) -> int:
        return self.output_dim

    def forward(self, tokens: Tensor) -> Tensor:
        # torch's own max_norm rewrites the rows that it reads, so validating or predicting would change the model.
        vectors = nn.functional.embedding(
            tokens, self.weight, self.padding_index, scale_grad_by_freq=self.scale_grad_by_freq, sparse=self.sparse
        )
        if self.max_norm is not None:
            vectors = vectors.flatten(0, -2).renorm(self.norm_type, 0, self.max_norm).view_as(vectors)
        return vectors if self._projection is None else self._projection(vectors)

    def extend_vocab(
        self,
        extended_vocab: Vocabulary,
        vocab_namespace: str | None = None,
        extension_pretrained_file: str | None = None,
        model_path: str | None = None,
    ) -> None:
        """Adds rows for new strings: from the file, if one is given, and otherwise at random."""
        namespace = vocab_namespace or (self.vocab_namespace if self._follows_vocab else None)
        ids = {} if namespace is None else extended_vocab.get_token_to_index_vocabulary(namespace)
        if len(ids) <= self.num_embeddings:
            return
        size, path = self.weight.size(1), extension_pretrained_file
        fresh = _pretrained_weight(path, ids, size) if path else nn.init.xavier_uniform_(torch.empty(len(ids), size))
        rows = torch.cat([self.weight.detach(), fresh[self.num_embeddings :].to(self.weight)])
        self.weight, self.num_embeddings = nn.Parameter(rows, self.weight.requires_grad), len(rows)


def _size_of(vocab: Vocabulary | None, namespace: str) -> int:
    if vocab is None:
        raise ConfigurationError("An Embedding needs either num_embeddings or a vocab.")
    if vocab.get_namespaces() and namespace not in vocab.get_namespaces():
        hint = suggest(namespace, vocab.get_namespaces(), "namespaces")
        raise ConfigurationError(f"vocab_namespace is {namespace!r}, which the vocabulary does not have.\n{hint}")
    return vocab.get_vocab_size(namespace)


def _pretrained_weight(path: str, ids: dict[str, int], embedding_dim: int) -> Tensor:
    vectors = read_vectors(path, ids)
    if not vectors:
        raise ConfigurationError(f"{path} has none of the vocabulary's {len(ids)} words.")
    found = torch.from_numpy(np.stack(list(vectors.values())))
    check_dimensions_match(embedding_dim, found.size(1), "embedding_dim", f"the size of the vectors in {path}")
    logger.info("%s has vectors for %d of the vocabulary's %d words.", path, len(vectors), len(ids))
    weight = torch.empty(len(ids), embedding_dim).normal_(float(found.mean()), float(found.std(correction=0)))
    weight[[ids[word] for word in vectors]] = found
    return weight
