"""A table of vectors."""

import json
import logging
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common.checks import ConfigurationError, DataError, check_dimensions_match, check_positive, suggest
from allentrain.data import Vocabulary
from allentrain.data.word_vectors import Vector, read_vectors, why_unusable
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder

logger = logging.getLogger(__name__)

_LEAST_COSINE = 0.5  # That of unrelated vectors is near 0.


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
        self.pretrained_file = pretrained_file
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
        """Adds rows for new strings: from the file that is given, or else `pretrained_file`, or else at random."""
        namespace = vocab_namespace or (self.vocab_namespace if self._follows_vocab else None)
        ids = {} if namespace is None else extended_vocab.get_token_to_index_vocabulary(namespace)
        if len(ids) <= self.num_embeddings:
            return
        fresh = self._from_source(ids, self.num_embeddings, extension_pretrained_file, model_path or "")
        if fresh is None:
            fresh = nn.init.xavier_uniform_(torch.empty(len(ids), self.weight.size(1)))
        rows = torch.cat([self.weight.detach(), fresh[self.num_embeddings :].to(self.weight)])
        self.weight, self.num_embeddings = nn.Parameter(rows, self.weight.requires_grad), len(rows)

    def fill_new_rows(self, vocab: Vocabulary, old_size: int, file: str | None, name: str) -> None:
        """Gives the rows after the first `old_size` their vectors from `file`, or else from `pretrained_file`."""
        ids = vocab.get_token_to_index_vocabulary(self.vocab_namespace)
        if not old_size < len(ids) <= self.num_embeddings:
            return
        if (fresh := self._from_source(ids, old_size, file, name)) is not None:
            self.weight.data[old_size : len(ids)] = fresh[old_size:]

    def _from_source(self, ids: dict[str, int], old_size: int, file: str | None, name: str) -> Tensor | None:
        """A row for each id. An archive may have chosen `pretrained_file`, so the old rows must bear it out."""
        size = self.weight.size(1)
        if file is not None:
            return _pretrained_weight(file, ids, size)
        if self.pretrained_file is None:
            return None
        if not (why := why_unusable(self.pretrained_file)):
            vectors = {}
            with suppress(DataError):  # Its message may quote the file.
                vectors = read_vectors(self.pretrained_file, ids)
            if self._came_from({ids[word]: vector for word, vector in vectors.items() if ids[word] < old_size}):
                return _weight_of(vectors, self.pretrained_file, ids, size)
            why = "its vectors are not those that the model has for the old words"
        sources = json.dumps({name: "FILE"})
        raise ConfigurationError(
            f"The new words need their vectors from {self.pretrained_file}, but {why}.\n"
            "Name the file yourself, or put null in its place for random vectors:\n"
            f"  in training, -o '{{\"model.embedding_sources\": {sources}}}'\n"
            f"  in evaluate, --embedding-sources-mapping '{sources}'",
            path="model",
        )

    def _came_from(self, vectors: dict[int, Vector]) -> bool:
        """Whether at least half of those rows are the same or, if training moves them, point much the same way."""
        if not vectors:
            return False
        theirs = torch.from_numpy(np.stack(list(vectors.values())))
        ours = self.weight.detach()[list(vectors)].to(theirs)
        if theirs.shape != ours.shape:
            return False
        agree = torch.isclose(ours, theirs, rtol=1e-2, atol=1e-4).all(1)  # The weights may be of half precision.
        if self.weight.requires_grad:
            agree |= torch.cosine_similarity(ours, theirs) >= _LEAST_COSINE
        return 2 * int(agree.sum()) >= len(agree)


def _size_of(vocab: Vocabulary | None, namespace: str) -> int:
    if vocab is None:
        raise ConfigurationError("An Embedding needs either num_embeddings or a vocab.")
    if vocab.get_namespaces() and namespace not in vocab.get_namespaces():
        hint = suggest(namespace, vocab.get_namespaces(), "namespaces")
        raise ConfigurationError(f"vocab_namespace is {namespace!r}, which the vocabulary does not have.\n{hint}")
    return vocab.get_vocab_size(namespace)


def _pretrained_weight(path: str, ids: dict[str, int], embedding_dim: int) -> Tensor:
    return _weight_of(read_vectors(path, ids), path, ids, embedding_dim)


def _weight_of(vectors: dict[str, Vector], path: str, ids: dict[str, int], embedding_dim: int) -> Tensor:
    if not vectors:
        raise ConfigurationError(f"{path} has none of the vocabulary's {len(ids)} words.")
    found = torch.from_numpy(np.stack(list(vectors.values())))
    check_dimensions_match(embedding_dim, found.size(1), "embedding_dim", f"the size of the vectors in {path}")
    logger.info("%s has vectors for %d of the vocabulary's %d words.", path, len(vectors), len(ids))
    weight = torch.empty(len(ids), embedding_dim).normal_(float(found.mean()), float(found.std(correction=0)))
    weight[[ids[word] for word in vectors]] = found
    return weight
