"""The top-level config keys that say what the data is, and the loaders that they make."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

from allentrain import distributed
from allentrain.common import FromParams, Lazy, Supplies
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config.lazy import built
from allentrain.data import DataLoader, DatasetReader, Vocabulary
from allentrain.data.dataset_readers import ShareReader
from allentrain.data.dataset_readers.record_reader import refuses_similar_labels
from allentrain.data.dataset_readers.subset import SplitBy
from allentrain.data.dataset_readers.unlabelled import UnlabelledReader
from allentrain.data.fingerprint import Fingerprint
from allentrain.data.task import Task
from allentrain.experiments.split_names import DEFAULT_SPLIT_SEED, TEST, TRAIN, UNLABELLED, VALIDATION, data_paths
from allentrain.experiments.splits.corpus import Corpus
from allentrain.experiments.splits.validation_split import ValidationSplit

logger = logging.getLogger(__name__)

DataPath = str | dict[str, Any] | list[Any]
LoaderArgument = Annotated[Lazy[DataLoader], Supplies("reader", "data_path")]


class Splits(FromParams):
    """The data of a config. Nothing is opened until a loader is used.

    The splits are named `train`, `unlabelled`, `validation` and `test`, or `validation_NAME` and `test_NAME`.

    Args:
        dataset_reader: Turns a file into examples.
        train_data_path: The file or URL to train on. Some readers take a folder, a list, or an object of several.
        data_loader: Puts the examples into batches.
        vocabulary: How words and labels get their ids. By default, each one in the training data gets one.
        datasets_for_vocab_creation: The splits whose words are counted. By default, `train` and `unlabelled`.
        datasets_for_labels: Splits that add their labels, and not their words, to the vocabulary.
        validation_dataset_reader: Reads all data that is scored or predicted. By default it is the training reader,
            with no cap. Its own `max_instances` caps only the validation.
        validation_data_loader: Batches all data that is scored. By default it is the training loader, with no cap.
        validation_data_path: The data whose score picks the best weights.
        validation_split: In place of a validation file, the share of the training file's inputs to hold out.
        validation_split_seed: Decides which inputs those are.
        validation_split_by: With `input`, copies of an input stay on one side. With `position`, rows are drawn
            whatever they hold.
        validation_sets: Further data to validate on, by name. Each one's metrics start with its name.
        test_data_path: The data that `evaluate_on_test` scores.
        test_sets: Further data to test on, by name. Each one's metrics start with its name.
        unlabelled_data_path: Data with no labels, for the `semi_supervised` trainer.
        unlabelled_dataset_reader: Reads that. By default it is the training reader, which then looks at no label.
        unlabelled_data_loader: Batches that. By default it is the training loader.
        data_fraction: Keeps only this share of each split, as `debug.data_fraction` does.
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
        if validation_split is not None and not 0 < validation_split < 1:
            raise ConfigurationError(f"validation_split must be between 0 and 1, not {validation_split}.", path="")
        if unlabelled_data_path is None and (unlabelled_dataset_reader or unlabelled_data_loader):
            raise ConfigurationError("A reader or loader of unlabelled data needs an unlabelled_data_path.", path="")
        if data_fraction is not None and not 0 < data_fraction <= 1:
            raise ConfigurationError(f"data_fraction must be above 0 and at most 1, not {data_fraction}.", path="")
        self.paths = data_paths(
            {
                "train_data_path": train_data_path,
                "validation_data_path": validation_data_path,
                "validation_split": validation_split,
                "validation_sets": validation_sets,
                "test_data_path": test_data_path,
                "test_sets": test_sets,
                "unlabelled_data_path": unlabelled_data_path,
            }
        )
        self.task = Task.of(dataset_reader)
        self.validation_split_by = validation_split_by
        """A run that is resumed sets this to the way that it started with, before any loader is used."""
        self._held_out_share = validation_split
        self._split_seed = validation_split_seed
        self._data_fraction = data_fraction

        self._training_reader = dataset_reader
        self._validation_reader = validation_dataset_reader
        uncapped = dataset_reader.uncapped()
        self._unlabelled_reader = built(unlabelled_dataset_reader or uncapped, reader=uncapped)
        self._training_loaders = {TRAIN: data_loader, UNLABELLED: unlabelled_data_loader or data_loader}
        self._validation_loader = validation_data_loader

        self._vocabulary = vocabulary or Lazy(Vocabulary)
        self._check_are_splits("datasets_for_vocab_creation", datasets_for_vocab_creation or ())
        self._check_are_splits("datasets_for_labels", datasets_for_labels)
        self._counted = (TRAIN, UNLABELLED) if datasets_for_vocab_creation is None else datasets_for_vocab_creation
        self._labels_only = [*self._may_hold_rare_labels(), *datasets_for_labels]

    def _check_are_splits(self, key: str, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.paths:
                raise ConfigurationError(f"{key} names {name!r}.\n{suggest(name, self.paths, 'datasets')}", path="")

    def _may_hold_rare_labels(self) -> list[str]:
        """A label may fall wholly outside the share that is trained on, through no fault of the file."""
        if self._data_fraction:
            return list(self.paths)
        return [VALIDATION] if self._held_out_share else []

    @cached_property
    def loaders(self) -> dict[str, DataLoader]:
        split = self._validation_split()
        if self._held_out_share and split is None:
            del self.paths[VALIDATION]
        return {name: self._loader(name, self._reader(name, split)) for name in self.paths}

    def _validation_split(self) -> ValidationSplit | None:
        if self._held_out_share is None:
            return None
        split = ValidationSplit(self._held_out_share, self._split_seed, self.validation_split_by, self._training_reader)
        if split.is_possible(self.paths[TRAIN]):
            return split
        logger.warning("The training data has too few different inputs to hold any out, so nothing is validated.")
        return None

    def _reader(self, name: str, split: ValidationSplit | None) -> DatasetReader:
        reader = self._reader_of_whole_file(name)
        if split is not None:
            reader = self._on_its_side(name, reader, split)
        if self._data_fraction is not None and self._data_fraction < 1:
            reader = ShareReader(reader, self._data_fraction, 0)
        return reader

    def _reader_of_whole_file(self, name: str) -> DatasetReader:
        if name == TRAIN:
            return self._training_reader
        if name == UNLABELLED:
            return UnlabelledReader(self._unlabelled_reader)
        if self._validation_reader is None:
            return self._training_reader.uncapped()
        return self._validation_reader.uncapped() if name.startswith(TEST) else self._validation_reader

    def _on_its_side(self, name: str, reader: DatasetReader, split: ValidationSplit) -> DatasetReader:
        if name == TRAIN:
            return split.side(reader, is_training_reader=True, rest=True)
        if name == VALIDATION:
            return split.side(reader, is_training_reader=self._validation_reader is None)
        if name != UNLABELLED:
            return reader
        if self.paths[UNLABELLED] == self.paths[TRAIN]:
            return split.side(reader, is_training_reader=False, rest=True)
        return split.without_held_out(reader, self.paths[TRAIN])

    def _loader(self, name: str, reader: DatasetReader) -> DataLoader:
        if name in self._training_loaders or self._validation_loader is None:
            settings = self._training_loaders.get(name, self._training_loaders[TRAIN])
            return settings.construct(reader=reader, data_path=self.paths[name])
        loader = self._validation_loader.construct(reader=reader, data_path=self.paths[name])
        if loader.caps():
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
            instances=Corpus(counted, labels_only),
            allow_similar_labels=not refuses_similar_labels(self._training_reader),
        )


def _fingerprint(loader: DataLoader, vocab: Vocabulary) -> Fingerprint:
    own = loader.fingerprint(vocab)
    if not loader.is_sharded:
        return own
    shards = distributed.all_gather(own.sha256)
    return Fingerprint(f"{own.extent}, in {len(shards)} shards", " ".join(shards))
