"""Finds again the share that a model's `validation_split` kept out of its training file."""

import logging
import re
from typing import Any

from allentrain.archives import Archive
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.config.dotted_keys import flatten
from allentrain.common.files.digests import data_digest
from allentrain.data import DatasetReader
from allentrain.data.fingerprint import Fingerprint
from allentrain.experiments.runs.record import RunRecord
from allentrain.experiments.scoring.loaders import loader_for
from allentrain.experiments.split_names import DEFAULT_SPLIT_SEED, TRAIN, VALIDATION
from allentrain.experiments.splits.validation_split import ValidationSplit

logger = logging.getLogger(__name__)


class HeldOut:
    def __init__(self, archive: Archive) -> None:
        config = archive.config.params
        if config.get("validation_split") is None:
            raise ConfigurationError("--held-out needs a model that was trained with validation_split.")
        unknown = {"format_version": 1, "data_sha256": {}}
        self._record = RunRecord.from_json(archive.meta.get("data") or unknown, "the archive")
        if self._record.data_sha256 and VALIDATION not in self._record.data_sha256:
            raise ConfigurationError("Nothing was held out from this model, as its data had too few different inputs.")
        self._archive = archive
        self._has_one_reader = config.get("validation_dataset_reader") is None
        seed = config.get("validation_split_seed", DEFAULT_SPLIT_SEED)
        split_by = self._record.validation_split_by
        self._split = ValidationSplit(config["validation_split"], seed, split_by, archive.dataset_reader)
        self._checked: list[Any] = []

    def reader(self, whole: DatasetReader) -> DatasetReader:
        """It refuses a file whose share is not the very one that was validated on."""
        return self._split.side(whole, self._has_one_reader, check_file=self._check)

    def _check(self, data_path: Any) -> None:
        if data_path not in self._checked:
            self._check_same_file(data_path)
            self._check_same_instances(data_path)
            self._checked.append(data_path)

    def _check_same_file(self, data_path: Any) -> None:
        trained_on = self._record.data_sha256.get(TRAIN)
        if trained_on is None:
            logger.warning("The archive has no checksum of its training file. Be sure that %s is unchanged.", data_path)
        elif not _is_part_of(data_digest(data_path), trained_on):
            raise DataError(
                "this is not the file that the model was trained on, or it has changed since, so the held-out share "
                "would hold training examples. Give the file as it was, or score other data.",
                data_path,
            )

    def _check_same_instances(self, data_path: Any) -> None:
        if VALIDATION not in self._record.fingerprints or self._was_cut_short():
            return
        validated = Fingerprint(*self._record.fingerprints[VALIDATION])
        vocab = self._archive.model.vocab
        reader = self._split.side(self._archive.validation_dataset_reader, self._has_one_reader)
        loader = loader_for(self._archive, reader, data_path)
        loader.index_with(vocab)
        found = loader.fingerprint(vocab)
        if found.extent == validated.extent and not set(found.sha256.split()) <= set(validated.sha256.split()):
            raise DataError(
                "its held-out share is not the one that the run was validated on, and may hold training examples. "
                "The reader has changed or gives its records in a varying order, an override changes the split, or "
                "the files of other tasks are missing. Undo that, or score other data.",
                data_path,
            )

    def _was_cut_short(self) -> bool:
        """Whether the run was validated on only some of the share."""
        settings = flatten(self._archive.config.params)
        is_cap = re.compile(r"validation_dataset_reader\..*max_instances|(debug\.)?data_fraction").fullmatch
        return any(is_cap(key) and value is not None for key, value in settings)


def _is_part_of(digest: Any, whole: Any) -> bool:
    """A model of several tasks may be scored on only some."""
    if not isinstance(whole, dict):
        return digest == whole or (isinstance(digest, dict) and list(digest.values()) == [whole])
    if isinstance(digest, dict):
        return all(whole.get(name) == part for name, part in digest.items())
    return digest in whole.values()
