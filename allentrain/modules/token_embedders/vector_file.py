"""An embedding's rows, from a file of word vectors."""

import json
import logging
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError, DataError, check_dimensions_match
from allentrain.data.word_vectors import Vector, read_vectors, why_unusable

logger = logging.getLogger(__name__)

_LEAST_COSINE = 0.5  # That of unrelated vectors is near 0.


class VectorFile:
    """Words that the file lacks are drawn with the mean and spread of those that it has."""

    def __init__(self, path: str) -> None:
        self.path = path

    def weight_for(self, ids: dict[str, int], embedding_dim: int) -> Tensor:
        """A row for each id."""
        return self._weight_of(read_vectors(self.path, ids), ids, embedding_dim)

    def weight_if_source_of(self, weight: Tensor, old_size: int, ids: dict[str, int], embedding_name: str) -> Tensor:
        """The same, for a file that an archive names: the first `old_size` rows of `weight` must have come from it."""
        if why := why_unusable(self.path):
            raise self._refusal(why, embedding_name)
        vectors = {}
        with suppress(DataError):  # Its message may quote the file.
            vectors = read_vectors(self.path, ids)
        of_old_rows = {ids[word]: vector for word, vector in vectors.items() if ids[word] < old_size}
        if not _came_from(weight, of_old_rows):
            raise self._refusal("its vectors are not those that the model has for the old words", embedding_name)
        return self._weight_of(vectors, ids, weight.size(1))

    def _weight_of(self, vectors: dict[str, Vector], ids: dict[str, int], embedding_dim: int) -> Tensor:
        if not vectors:
            raise ConfigurationError(f"{self.path} has none of the vocabulary's {len(ids)} words.")
        found = torch.from_numpy(np.stack(list(vectors.values())))
        check_dimensions_match(embedding_dim, found.size(1), "embedding_dim", f"the size of the vectors in {self.path}")
        logger.info("%s has vectors for %d of the vocabulary's %d words.", self.path, len(vectors), len(ids))
        weight = torch.empty(len(ids), embedding_dim).normal_(float(found.mean()), float(found.std(correction=0)))
        weight[[ids[word] for word in vectors]] = found
        return weight

    def _refusal(self, why: str, embedding_name: str) -> ConfigurationError:
        sources = json.dumps({embedding_name: "FILE"})
        return ConfigurationError(
            f"The new words need their vectors from {self.path}, but {why}.\n"
            "Name the file yourself, or put null in its place for random vectors:\n"
            f"  in training, -o '{{\"model.embedding_sources\": {sources}}}'\n"
            f"  in evaluate, --embedding-sources-mapping '{sources}'",
            path="model",
        )


def _came_from(weight: Tensor, vectors: dict[int, Vector]) -> bool:
    """Whether at least half of those rows are the same or, if training moves them, point much the same way."""
    if not vectors:
        return False
    theirs = torch.from_numpy(np.stack(list(vectors.values())))
    ours = weight.detach()[list(vectors)].to(theirs)
    if theirs.shape != ours.shape:
        return False
    agree = torch.isclose(ours, theirs, rtol=1e-2, atol=1e-4).all(1)  # The weights may be of half precision.
    if weight.requires_grad:
        agree |= torch.cosine_similarity(ours, theirs) >= _LEAST_COSINE
    return 2 * int(agree.sum()) >= len(agree)
