"""A table of vectors."""

from typing import TYPE_CHECKING, override

import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError, check_positive, suggest
from allentrain.data import Vocabulary
from allentrain.modules.token_embedders.token_embedder import TokenEmbedder
from allentrain.nn.fast_paths import may_stand_in
from allentrain.nn.host import host_copy

if TYPE_CHECKING:
    from allentrain.modules.token_embedders.vector_file import VectorFile


@TokenEmbedder.register("embedding")
class Embedding(TokenEmbedder):
    """A table with a vector for each word, or for whatever else a namespace of the vocabulary lists.

    Args:
        embedding_dim: The size of each vector in the table. With `pretrained_file`, it must be the size of the file's.
        num_embeddings: How many rows the table has. Unset, it has one for each string of `vocab_namespace`.
        projection_dim: Adds a linear layer to this size after the table. It trains even if the table does not.
        weight: The table's first values, as a tensor. It is for use from Python.
        padding_index: The id of a row that starts as zeros and gets no gradient.
        trainable: If false, the table keeps its first values.
        max_norm: A vector that is longer is scaled down to this length as it is looked up. The table is not changed.
        norm_type: The p of the p-norm by which `max_norm` measures length.
        scale_grad_by_freq: Divides each row's gradient by the number of times that its word occurs in the batch.
        sparse: The gradient holds only the rows that a batch used. It needs an optimizer that takes sparse gradients.
        vocab_namespace: The part of the vocabulary that has the rows' strings, which must be the indexer's `namespace`.
        pretrained_file: A path or URL of word vectors in the text format of GloVe, word2vec or fastText, from which the
            table starts. Words that it lacks are drawn with the mean and spread of those that it has.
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
            ids = vocab.get_token_to_index_vocabulary(vocab_namespace)
            weight = _vector_file(pretrained_file).weight_for(ids, embedding_dim)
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

    @property
    def is_replayable(self) -> bool:
        return not (self.sparse or self.scale_grad_by_freq or self.max_norm)

    def check_ids(self, tokens: Tensor) -> None:
        """On a GPU, an id beyond the table would spoil every later call, with a message that names nothing."""
        ids = host_copy(tokens) if may_stand_in() else None
        if ids is None:
            return
        largest = (ids.coalesce().values() if ids.is_sparse else ids).numpy().max(initial=0)
        if largest >= len(self.weight):
            raise ConfigurationError(
                f"An embedding has {len(self.weight)} rows, but the text has the id {largest}. Leave num_embeddings "
                f"out, and give its vocab_namespace (now {self.vocab_namespace!r}) the indexer's namespace."
            )

    @override
    def get_output_dim(self) -> int:
        return self.output_dim

    def forward(self, tokens: Tensor) -> Tensor:
        self.check_ids(tokens)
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
        if not (vocab_namespace or self._follows_vocab):
            return
        ids = extended_vocab.get_token_to_index_vocabulary(vocab_namespace or self.vocab_namespace)
        if len(ids) <= self.num_embeddings:
            return
        fresh = self._from_source(ids, self.num_embeddings, extension_pretrained_file, model_path or "")
        if fresh is None:
            fresh = nn.init.xavier_uniform_(torch.empty(len(ids), self.weight.size(1)))
        rows = torch.cat([self.weight.detach(), fresh[self.num_embeddings :].to(self.weight)])
        self.weight = nn.Parameter(rows, self.weight.requires_grad)
        self.num_embeddings = len(rows)

    def fill_new_rows(self, vocab: Vocabulary, old_size: int, file: str | None, name: str) -> None:
        """Gives the rows after the first `old_size` their vectors from `file`, or else from `pretrained_file`."""
        ids = vocab.get_token_to_index_vocabulary(self.vocab_namespace)
        if not old_size < len(ids) <= self.num_embeddings:
            return
        fresh = self._from_source(ids, old_size, file, name)
        if fresh is not None:
            self.weight.data[old_size : len(ids)] = fresh[old_size:]

    def _from_source(self, ids: dict[str, int], old_size: int, file: str | None, name: str) -> Tensor | None:
        """A row for each id, from the user's `file` or else from `pretrained_file`. With neither, `None`."""
        if file is not None:
            return _vector_file(file).weight_for(ids, self.weight.size(1))
        if self.pretrained_file is not None:
            return _vector_file(self.pretrained_file).weight_if_source_of(self.weight, old_size, ids, name)
        return None


def _size_of(vocab: Vocabulary | None, namespace: str) -> int:
    if vocab is None:
        raise ConfigurationError("An Embedding needs either num_embeddings or a vocab.")
    if vocab.get_namespaces() and namespace not in vocab.get_namespaces():
        hint = suggest(namespace, vocab.get_namespaces(), "namespaces")
        raise ConfigurationError(f"vocab_namespace is {namespace!r}, which the vocabulary does not have.\n{hint}")
    return vocab.get_vocab_size(namespace)


def _vector_file(path: str) -> "VectorFile":
    from allentrain.modules.token_embedders.vector_file import VectorFile  # A trained model never reads one.

    return VectorFile(path)
