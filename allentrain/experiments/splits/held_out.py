"""Finds again the share that a model's `validation_split` kept out of its training file."""

import logging
from typing import Any

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.files.digests import data_digest
from allentrain.data import DatasetReader
from allentrain.experiments.runs.record import RunRecord
from allentrain.experiments.splits.splits import DEFAULT_SPLIT_SEED, TRAIN, VALIDATION, ValidationSplit
from allentrain.models import Archive

logger = logging.getLogger(__name__)


def held_out_reader(archive: Archive, reader: DatasetReader) -> DatasetReader:
    """It refuses any file but the one that the model was trained on."""
    config = archive.config.params
    if config.get("validation_split") is None:
        raise ConfigurationError("--held-out needs a model that was trained with validation_split.")
    record = RunRecord.from_json(archive.meta.get("data") or {"format_version": 1, "data_sha256": {}}, "the archive")
    if record.data_sha256 and VALIDATION not in record.data_sha256:
        raise ConfigurationError("Nothing was held out from this model, as its data had too few different inputs.")
    seed = config.get("validation_split_seed", DEFAULT_SPLIT_SEED)
    split = ValidationSplit(config["validation_split"], seed, record.validation_split_by, archive.dataset_reader)
    is_training_reader = config.get("validation_dataset_reader") is None
    return split.side(reader, is_training_reader, check_file=_SameFile(record.data_sha256.get(TRAIN)))


class _SameFile:
    def __init__(self, trained_on: Any) -> None:
        self._trained_on = trained_on
        self._checked: list[Any] = []

    def __call__(self, data_path: Any) -> None:
        if data_path in self._checked:
            return
        if self._trained_on is None:
            logger.warning(
                "This archive has no checksum of its training file. Be sure that %s is unchanged.", data_path
            )
        elif not _is_part_of(data_digest(data_path), self._trained_on):
            raise DataError(
                "this is not the file that the model was trained on, or it has changed since, so the held-out share "
                "would hold training examples. Give the file as it was, or score other data.",
                data_path,
            )
        self._checked.append(data_path)


def _is_part_of(digest: Any, whole: Any) -> bool:
    """A model of several tasks may be scored on only some."""
    if not isinstance(whole, dict):
        return digest == whole or (isinstance(digest, dict) and list(digest.values()) == [whole])
    if isinstance(digest, dict):
        return all(whole.get(name) == part for name, part in digest.items())
    return digest in whole.values()
