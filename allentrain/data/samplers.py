"""Decides which instances share a batch."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import override

import numpy as np

from allentrain.common import Registrable
from allentrain.common.checks import check_positive
from allentrain.data.dataset import as_dataset
from allentrain.data.instance import Instance
from allentrain.data.ragged import Ints, Rows, in_batches


class BatchSampler(Registrable):
    """Groups positions in a dataset into batches. Its loader seeds the global random generators for each epoch."""

    drop_last = False

    def get_batch_indices(self, instances: Sequence[Instance]) -> Iterable[Rows]:
        raise NotImplementedError

    def get_num_batches(self, instances: Sequence[Instance]) -> int:
        return sum(1 for _ in self.get_batch_indices(instances))

    def get_batch_size(self) -> int | None:
        """The size of a full batch, if that is fixed."""
        return None

    def for_evaluation(self) -> "BatchSampler":
        """A sampler that gives every instance exactly once."""
        return BucketBatchSampler(self.get_batch_size() or 32, shuffle=False)


class PlainBatchSampler(BatchSampler):
    """Batches of `batch_size` in the order of the file, or shuffled."""

    def __init__(self, batch_size: int, drop_last: bool = False, shuffle: bool = False) -> None:
        check_positive(batch_size=batch_size)
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.shuffle = shuffle

    @override
    def get_batch_indices(self, instances: Sequence[Instance]) -> Iterable[Rows]:
        return in_batches(self._chosen_rows(len(instances)), self.batch_size)

    def _chosen_rows(self, size: int) -> Ints:
        rows = np.random.permutation(size) if self.shuffle else np.arange(size)
        return rows[: size - size % self.batch_size] if self.drop_last else rows

    @override
    def get_num_batches(self, instances: Sequence[Instance]) -> int:
        full, rest = divmod(len(instances), self.batch_size)
        return full + 1 if rest and not self.drop_last else full

    @override
    def get_batch_size(self) -> int | None:
        return self.batch_size

    @override
    def for_evaluation(self) -> BatchSampler:
        # Where order does not matter, sorting saves padding. Where it is kept, a model may depend on it.
        return super().for_evaluation() if self.shuffle else PlainBatchSampler(self.batch_size)


@BatchSampler.register("bucket")
class BucketBatchSampler(PlainBatchSampler):
    """Batches of instances of similar length, which need little padding.

    Args:
        batch_size: How many instances a batch has.
        sorting_keys: The names of the fields whose lengths are sorted by, the most important first. By default, the
            field that is longest over all the data.
        padding_noise: Before sorting, each length is blurred by up to this share of itself, so that batch mates change
            each epoch. It counts only with `shuffle`.
        drop_last: Leaves out of each training epoch the instances that would not fill a last batch.
        shuffle: Gives the batches in a new random order each epoch. Without it, they run from the shortest to the
            longest.
    """

    def __init__(
        self,
        batch_size: int,
        sorting_keys: list[str] | None = None,
        padding_noise: float = 0.1,
        drop_last: bool = False,
        shuffle: bool = True,
    ) -> None:
        super().__init__(batch_size, drop_last, shuffle)
        self.sorting_keys = sorting_keys
        self.padding_noise = padding_noise

    @override
    def get_batch_indices(self, instances: Sequence[Instance]) -> Iterable[Rows]:
        lengths = as_dataset(instances).lengths(self.sorting_keys)
        noise = self.padding_noise if self.shuffle else 0.0
        batches = in_batches(_sorted_by_length(self._chosen_rows(len(instances)), lengths, noise), self.batch_size)
        return _shuffled(batches) if self.shuffle else batches

    @override
    def for_evaluation(self) -> BatchSampler:
        return BucketBatchSampler(self.batch_size, self.sorting_keys, shuffle=False)


@BatchSampler.register("max_tokens_sampler")
class MaxTokensBatchSampler(BatchSampler):
    """Batches of instances of similar length, with many short ones or a few long ones in each.

    Args:
        max_tokens: The most tokens that a batch may have, padding included. A longer instance is a batch by itself.
        sorting_keys: The names of the fields whose lengths are sorted by, the most important first. By default, the
            field that is longest over all the data.
        padding_noise: Before sorting, each length is blurred by up to this share of itself, so that batch mates change
            each epoch.
    """

    def __init__(self, max_tokens: int, sorting_keys: list[str] | None = None, padding_noise: float = 0.1) -> None:
        check_positive(max_tokens=max_tokens)
        self.max_tokens = max_tokens
        self.sorting_keys = sorting_keys
        self.padding_noise = padding_noise

    @override
    def get_batch_indices(self, instances: Sequence[Instance]) -> Iterable[Rows]:
        lengths = as_dataset(instances).lengths(self.sorting_keys)
        rows = _sorted_by_length(np.random.permutation(len(instances)), lengths, self.padding_noise)
        longest = np.max(lengths, axis=0)
        return _shuffled(self._cut(rows, longest[rows].tolist()))

    def _cut(self, rows: Ints, lengths: list[int]) -> list[Ints]:
        batches = []
        start = 0
        width = 1
        for position, length in enumerate(lengths):
            tokens_with_it = max(width, length) * (position - start + 1)
            if position > start and tokens_with_it > self.max_tokens:
                batches.append(rows[start:position])
                start = position
                width = 1
            width = max(width, length)
        if len(rows):
            batches.append(rows[start:])
        return batches

    @override
    def for_evaluation(self) -> BatchSampler:
        exact = copy(self)
        exact.padding_noise = 0.0
        return exact


def _sorted_by_length(rows: Ints, lengths: list[Ints], noise: float) -> Ints:
    """The sort is stable, so rows of equal length keep their (random) order."""
    keys = [of_field[rows] * np.random.uniform(1 - noise, 1 + noise, len(rows)) for of_field in lengths]
    return rows[np.lexsort(keys[::-1])]


def _shuffled(batches: list[Ints]) -> list[Ints]:
    return [batches[index] for index in np.random.permutation(len(batches))]
