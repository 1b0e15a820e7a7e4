"""The instances that a vocabulary is built from."""

from collections.abc import Iterator
from itertools import chain

from allentrain import distributed
from allentrain.data import DataLoader, Instance
from allentrain.data.vocabulary import DEFAULT_NON_PADDED_NAMESPACES, TokenCounts, namespace_matches, new_counter


class Corpus:
    """It counts itself, which is quicker than walking it. The loaders in `labels_only` add labels, and no counts."""

    def __init__(self, loaders: list[DataLoader], labels_only: list[DataLoader]) -> None:
        self._loaders = loaders
        self._labels_only = labels_only

    def __iter__(self) -> Iterator[Instance]:
        return chain.from_iterable(loader.iter_instances() for loader in self._loaders)

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for loader in self._loaders:
            _count_all(loader, counter)
        uncounted = new_counter()
        for loader in self._labels_only:
            _count_all(loader, uncounted)
        for namespace, labels in uncounted.items():
            if namespace_matches(DEFAULT_NON_PADDED_NAMESPACES, namespace):
                for label in labels:
                    counter[namespace].setdefault(label, 0)


def _count_all(loader: DataLoader, counter: TokenCounts) -> None:
    """The shards of other processes too."""
    if not loader.is_sharded:
        loader.count_vocab_items(counter)
        return
    own = new_counter()
    loader.count_vocab_items(own)
    for shard in distributed.all_gather(own):
        for namespace, counts in shard.items():
            for token, count in counts.items():
                counter[namespace][token] += count
