"""Trains an archive's model further, on new data."""

import os
from typing import Any

from allentrain.common import Params
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.params import Overrides
from allentrain.common.registrable import imports_forbidden
from allentrain.experiments.experiment import check_keys
from allentrain.experiments.runs import SEED_KEYS
from allentrain.experiments.train import train_model
from allentrain.models import Model
from allentrain.models.archival import describe_archive

DEFAULT_VALIDATION_SPLIT = 0.1
_LOADERS = ("data_loader", "validation_data_loader")
# The other keys name the old data, or say where the old run was made.
_INHERITED = [
    *("dataset_reader", "validation_dataset_reader", *_LOADERS, "trainer"),
    *(*SEED_KEYS, "batch_weight_key", "validation_split_seed"),
]
_VOCABULARY_LIMITS = ("min_count", "max_vocab_size", "padding_token", "oov_token")


def fine_tune(
    archive_file: PathOrUrl,
    train_data_path: Any,
    serialization_dir: PathOrUrl,
    validation_data_path: Any = None,
    overrides: Overrides = "",
    **options: Any,
) -> Model | None:
    """With the archive's readers, loaders and trainer, and its vocabulary extended. Old rows keep their weights.

    With no validation data, a share of the training data is held out. `options` are those of `train_model`.
    """
    old, source = describe_archive(archive_file)[0], os.fspath(archive_file)
    vocabulary = old["vocabulary"] if isinstance(old.get("vocabulary"), dict) else {}
    config = {key: old[key] for key in _INHERITED if key in old} | {
        "model": {"type": "from_archive", "archive_file": source},
        "vocabulary": {"type": "extend", "directory": source}
        | {key: vocabulary[key] for key in _VOCABULARY_LIMITS if key in vocabulary},
        "train_data_path": train_data_path,
    }
    for part in filter(lambda each: isinstance(each, dict), map(config.get, ("trainer", *_LOADERS))):
        for key in ("cuda_device", "data_path", "cache_directory", "serialization_dir"):
            part.pop(key, None)  # type: ignore[union-attr]
    with imports_forbidden():
        check_keys(Params(config))
    params = Params(config | {"validation_data_path": validation_data_path}).with_overrides(overrides)
    if params["validation_data_path"] is None:
        params.params.setdefault("validation_split", old.get("validation_split") or DEFAULT_VALIDATION_SPLIT)
    return train_model(params, serialization_dir, **options)
