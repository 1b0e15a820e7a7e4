"""The top-level config keys that say what the data is, and the loaders that they make."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Annotated, Any

from allentrain import distributed
from allentrain.common import FromParams, Lazy, Supplies
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config.lazy import built
from allentrain.data import DataLoader, DatasetReader, Instance, Vocabulary
from allentrain.data.dataset_readers import InputShareReader, ShareReader
from allentrain.data.dataset_readers.record_reader import refuses_similar_labels
from allentrain.data.dataset_readers.sides import is_too_repetitive
from allentrain.data.dataset_readers.subset import SplitBy
from allentrain.data.dataset_readers.unlabelled import UnlabelledReader
from allentrain.data.fingerprint import Fingerprint
from allentrain.data.task import Task
from allentrain.data.vocabulary import DEFAULT_NON_PADDED_NAMESPACES, TokenCounts, namespace_matches, new_counter
from allentrain.nn.randomness import seeded

logger = logging.getLogger(__name__)

DataPath = str | dict[str, Any] | list[Any]
LoaderArgument = Annotated[Lazy[DataLoader], Supplies("reader", "data_path")]

TRAIN, UNLABELLED, VALIDATION, TEST = "train", "unlabelled", "validation", "test"
DEFAULT_SPLIT_SEED = 13370


@dataclass
class ValidationSplit:
    """Parts a training file in two. The training reader decides the sides, whichever reader then reads one."""

    share: float
    seed: int
    by: SplitBy
    training_reader: DatasetReader

    def side(self, reader: DatasetReader, is_training_reader: bool, **options: Any) -> ShareReader:
        """The held-out side, unless `options`, which are those of `ShareReader`, ask for the `rest`."""
        if self.by == "position":
            return ShareReader(reader, self.share, self.seed, **options)
        decider = None if is_training_reader and not reader.is_capped() else self.training_reader.uncapped()
        return InputShareReader(reader, self.share, self.seed, decider=decider, **options)

    def is_possible(self, data_path: Any) -> bool:
        if self.by == "position":
            return True
        with seeded(0):
            instances = self.training_reader.uncapped().read(data_path)
            return not is_too_repetitive(instances, self.share, Task.of(self.training_reader))


class Splits(FromParams):
    """Loaders are named `train`, `unlabelled`, `validation` and `test`, or `validation_NAME` and `test_NAME`.

    Nothing is opened until a loader is used.
    """

    def __init__(
        self,
        dataset_reader: DatasetReader,
        train_data_path: DataPath,
        data_loader: LoaderArgument,
        vocabulary: Annotated[Lazy[Vocabulary], Supplies("instances")] | None = None,
        datasets_for_vocab_creation: Sequence[str] | None = None,
        datasets_for_labels: Sequence[str] = (),
        validation_dataset_reader: DatasetReader | None = None,
        validation_data_loader: LoaderArgument | None = None,
        validation_data_path: DataPath | None = None,
        validation_split: float | None = None,
        validation_split_seed: int = DEFAULT_SPLIT_SEED,
        validation_split_by: SplitBy = "input",
        validation_sets: dict[str, DataPath] | None = None,
        test_data_path: DataPath | None = None,
        test_sets: dict[str, DataPath] | None = None,
        unlabelled_data_path: DataPath | None = None,
        unlabelled_dataset_reader: Annotated[Lazy[DatasetReader], Supplies("reader")] | None = None,
        unlabelled_data_loader: LoaderArgument | None = None,
        data_fraction: float | None = None,
    ) -> None:
        if validation_split is not None and validation_data_path is not None:
            raise ConfigurationError("Give either validation_split or validation_data_path, not both.", path="")
        paths = {TRAIN: train_data_path, VALIDATION: train_data_path if validation_split else validation_data_path}
        paths |= {f"{VALIDATION}_{name}": path for name, path in (validation_sets or {}).items()}
        paths |= {TEST: test_data_path, **{f"{TEST}_{name}": path for name, path in (test_sets or {}).items()}}
        paths |= {UNLABELLED: unlabelled_data_path}
        self.paths = {name: path for name, path in paths.items() if path is not None}

        scoring_reader = validation_dataset_reader or dataset_reader.uncapped()
        self._readers = {
            name: scoring_reader.uncapped() if name.startswith(TEST) else scoring_reader for name in self.paths
        }
        self._readers[TRAIN] = dataset_reader
        self.task = Task.of(dataset_reader)
        self._has_validation_reader = validation_dataset_reader is not None
        self.validation_split_by = validation_split_by
        self._split = None
        if validation_split is not None:
            if not 0 < validation_split < 1:
                raise ConfigurationError(f"validation_split must be between 0 and 1, not {validation_split}.", path="")
            self._split = ValidationSplit(validation_split, validation_split_seed, validation_split_by, dataset_reader)
        if unlabelled_data_path is not None:
            reader = dataset_reader.uncapped()
            self._readers[UNLABELLED] = UnlabelledReader(built(unlabelled_dataset_reader or reader, reader=reader))
        elif unlabelled_dataset_reader or unlabelled_data_loader:
            raise ConfigurationError("A reader or loader of unlabelled data needs an unlabelled_data_path.", path="")
        if data_fraction is not None and not 0 < data_fraction <= 1:
            raise ConfigurationError(f"data_fraction must be above 0 and at most 1, not {data_fraction}.", path="")
        self._data_fraction = data_fraction or 1

        self._training_loaders = {TRAIN: data_loader, UNLABELLED: unlabelled_data_loader or data_loader}
        self._validation_data_loader = validation_data_loader
        self._vocabulary = vocabulary or Lazy(Vocabulary)
        trained_on = [name for name in self._training_loaders if name in self.paths]
        self._counted = trained_on if datasets_for_vocab_creation is None else datasets_for_vocab_creation
        # A rare label may fall wholly outside the share that is trained on, through no fault of the file.
        held_out = list(self.paths) if data_fraction else [VALIDATION] if validation_split else []
        self._labels_only = [*held_out, *datasets_for_labels]
        for key, names in {"vocab_creation": self._counted, "labels": datasets_for_labels}.items():
            for name in set(names) - self.paths.keys():
                hint = suggest(name, self.paths, "datasets")
                raise ConfigurationError(f"datasets_for_{key} names {name!r}.\n{hint}", path="")

    def split_by(self, way: SplitBy) -> None:
        """A run that is resumed keeps the split that it started with. Call this before any loader is used."""
        self.validation_split_by = way
        if self._split:
            self._split.by = way

    @cached_property
    def loaders(self) -> dict[str, DataLoader]:
        if self._split and not self._split.is_possible(self.paths[TRAIN]):
            logger.warning(
                "The training data has too few different inputs to hold any out, so there is no validation score."
            )
            self._split = None
            del self.paths[VALIDATION]
        return {name: self._loader(name) for name in self.paths}

    def _reader(self, name: str) -> DatasetReader:
        reader = self._readers[name]
        if self._split and name in (TRAIN, VALIDATION, UNLABELLED) and self.paths[name] == self.paths[TRAIN]:
            is_training_reader = name == TRAIN or (name == VALIDATION and not self._has_validation_reader)
            reader = self._split.side(reader, is_training_reader, rest=name != VALIDATION)
        return ShareReader(reader, self._data_fraction, 0) if self._data_fraction < 1 else reader

    def _loader(self, name: str) -> DataLoader:
        own = None if name in self._training_loaders else self._validation_data_loader
        settings = own or self._training_loaders.get(name, self._training_loaders[TRAIN])
        loader = settings.construct(reader=self._reader(name), data_path=self.paths[name])
        if own and loader.caps():
            raise ConfigurationError(
                f"validation_data_loader has {' and '.join(loader.caps())}, but validation covers every instance.\n"
                "Remove that. To score less data, set max_instances in a validation_dataset_reader.",
                path="validation_data_loader",
            )
        return loader

    def named_sets(self, kind: str) -> dict[str, DataLoader]:
        """The validation or the test loaders by their own names, of which the main one's is empty."""
        return {name.partition("_")[2]: loader for name, loader in self.loaders.items() if name.startswith(kind)}

    def fingerprints(self, vocab: Vocabulary) -> dict[str, Fingerprint]:
        """Of the splits that training sees, once they are indexed."""
        return {name: _fingerprint(loader, vocab) for name, loader in self.loaders.items() if not name.startswith(TEST)}

    def build_vocabulary(self) -> Vocabulary:
        counted = [self.loaders[name] for name in self._counted if name in self.loaders]
        uncounted = self.loaders.keys() - self._counted
        labels_only = [self.loaders[name] for name in self._labels_only if name in uncounted]
        return self._vocabulary.construct(
            instances=_Corpus(counted, labels_only),
            allow_similar_labels=not refuses_similar_labels(self._readers[TRAIN]),
        )


class _Corpus:
    """The instances that a vocabulary is built from. It counts itself, which is quicker than walking them."""

    def __init__(self, loaders: list[DataLoader], labels_only: list[DataLoader]) -> None:
        self._loaders = loaders
        self._labels_only = labels_only

    def __iter__(self) -> Iterator[Instance]:
        return chain.from_iterable(loader.iter_instances() for loader in self._loaders)

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for loader in self._loaders:
            _count_all(loader, counter)
        held_out = new_counter()
        for loader in self._labels_only:
            _count_all(loader, held_out)
        for namespace, labels in held_out.items():
            for label in labels if namespace_matches(DEFAULT_NON_PADDED_NAMESPACES, namespace) else ():
                counter[namespace][label] += 0


def _fingerprint(loader: DataLoader, vocab: Vocabulary) -> Fingerprint:
    own = loader.fingerprint(vocab)
    if not loader.is_sharded:
        return own
    shards = distributed.all_gather(own.sha256)
    return Fingerprint(f"{own.extent}, in {len(shards)} shards", " ".join(shards))


def _count_all(loader: DataLoader, counter: TokenCounts) -> None:
    """The shards of other processes too."""
    if not loader.is_sharded:
        loader.count_vocab_items(counter)
        return
    loader.count_vocab_items(own := new_counter())
    for share in distributed.all_gather(own):
        for namespace, counts in share.items():
            for token, count in counts.items():
                counter[namespace][token] += count
