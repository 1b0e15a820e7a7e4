"""Batches of queries, with the candidates that they are ranked against."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, override

import numpy as np
import torch

from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.util import derive_seed
from allentrain.data.batch import TensorDict
from allentrain.data.data_loaders import DataLoader
from allentrain.data.data_loaders.dataset_loaders import DatasetLoader
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers import DatasetReader
from allentrain.data.instance import Instance
from allentrain.data.ragged import Ints
from allentrain.data.samplers import PlainBatchSampler, Rows


class Pairs:
    """Which candidates are right for which rows. Equal texts or vectors are one candidate, or one query."""

    def __init__(self, instances: Iterable[Instance]) -> None:
        numbers: dict[tuple[Any, ...], int] = {}
        by_query: dict[tuple[Any, ...], set[int]] = defaultdict(set)
        candidates = []
        self.right: list[set[int]] = []
        """For each row, every candidate that some row pairs with its query."""
        for instance in instances:
            if not instance.fields.keys() >= {"query", "candidate"}:
                raise ConfigurationError(
                    f"The retrieval loader needs the fields query and candidate, not {', '.join(instance.fields)}. "
                    "Use the retrieval_json or the retrieval_csv reader."
                )
            query, candidate = (tuple(instance[name].human_readable_repr()) for name in ("query", "candidate"))
            candidates.append(numbers.setdefault(candidate, len(numbers)))
            by_query[query].add(candidates[-1])
            self.right.append(by_query[query])
        self.candidate_of = np.array(candidates)
        self.row_of = np.unique(self.candidate_of, return_index=True)[1]
        """For each candidate, a row that holds it."""


@DataLoader.register("retrieval")
class RetrievalLoader(DatasetLoader):
    """Batches of queries, with the candidates that they are ranked against, for `bi_encoder`.

    A batch has each distinct `candidate` once, each query's column as `label`, and a mask of its `negatives`.

    Args:
        batch_size: How many queries a batch has. In training, each is ranked against the candidates of all of them.
        shuffle: Whether each training epoch takes the queries in a new order.
        sampled_negatives: How many more candidates, drawn from the whole file, each training batch has.
        validation_negatives: How many wrong candidates a query is ranked against when it is scored, whatever the batch.
            With null, it is all those of the file.
        batches_per_epoch: Ends an epoch after this many batches, in place of one pass over the data.
    """

    def __init__(
        self,
        reader: DatasetReader,
        data_path: Any,
        *,
        batch_size: int,
        shuffle: bool = True,
        sampled_negatives: int = 0,
        validation_negatives: int | None = 99,
        batches_per_epoch: int | None = None,
    ) -> None:
        check_positive(validation_negatives=validation_negatives)
        if sampled_negatives < 0:
            raise ConfigurationError(f"sampled_negatives cannot be {sampled_negatives}.")
        sampler = PlainBatchSampler(batch_size, shuffle=shuffle)
        super().__init__(lambda: reader.read(data_path), data_path, sampler, batches_per_epoch)
        self.reader = reader
        self._batch_size = batch_size
        self._sampled_negatives = sampled_negatives
        self._validation_negatives = validation_negatives

    @cached_property
    def _pairs(self) -> Pairs:
        pairs = Pairs(self.dataset)
        if len(pairs.row_of) < 2:
            raise DataError("it has only one distinct candidate, so there is nothing to rank.", self.data_path)
        return pairs

    @override
    def _collate(self, dataset: Dataset, rows: Rows) -> TensorDict:
        own = np.unique(self._pairs.candidate_of[rows])
        size = len(self._pairs.row_of)
        # Seeded by the rows, so that the draw is the same on any process and after any resume.
        random = np.random.default_rng(derive_seed(np.asarray(rows).tolist()))
        drawn = random.choice(size, min(size, len(own) + self._sampled_negatives), replace=False)
        others = drawn[~np.isin(drawn, own)]
        candidates = np.union1d(own, others[: self._sampled_negatives])
        return self._batch(rows, candidates, self._wrong(rows, candidates))

    @override
    def evaluation_batches(self, start: int = 0, step: int = 1) -> Iterator[tuple[Rows, TensorDict]]:
        ring = np.random.default_rng(0).permutation(len(self._pairs.row_of))
        plan = PlainBatchSampler(self._batch_size).get_batch_indices(self.dataset)
        return ((rows, self._evaluation_batch(rows, ring)) for rows in islice(plan, start, None, step))

    def _evaluation_batch(self, rows: Rows, ring: Ints) -> TensorDict:
        """Row i's negatives are the wrong candidates from place i of a shuffled ring, so a batch shares most."""
        wanted = self._validation_negatives or len(ring)
        negatives = []
        for row in rows:
            right = self._pairs.right[row]
            window = ring[(row + np.arange(min(len(ring), wanted + len(right)))) % len(ring)]
            negatives.append(window[~np.isin(window, list(right))][:wanted])
        candidates = np.union1d(self._pairs.candidate_of[rows], np.concatenate(negatives))
        mask = np.zeros((len(rows), len(candidates)), bool)
        for marks, own in zip(mask, negatives, strict=True):
            marks[np.searchsorted(candidates, own)] = True
        return self._batch(rows, candidates, mask)

    def _wrong(self, rows: Rows, candidates: Ints) -> Any:
        columns = {candidate: column for column, candidate in enumerate(candidates.tolist())}
        mask = np.ones((len(rows), len(candidates)), bool)
        for marks, row in zip(mask, rows, strict=True):
            right = self._pairs.right[row] & columns.keys()
            marks[[columns[candidate] for candidate in right]] = False
        return mask

    def _batch(self, rows: Rows, candidates: Ints, negatives: Any) -> TensorDict:
        return {
            "query": self.dataset.gather(rows)["query"],
            "candidate": self.dataset.gather(self._pairs.row_of[candidates])["candidate"],
            "label": torch.from_numpy(np.searchsorted(candidates, self._pairs.candidate_of[rows])),
            "negatives": torch.from_numpy(negatives),
        }
