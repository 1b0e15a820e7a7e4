"""Trains an archive's model further, on new data."""

import logging
import os
from typing import Any

from allentrain import distributed
from allentrain.archives.contents import Contents, opened
from allentrain.common import JsonDict, Params
from allentrain.common.config.construction import Place, plan_component
from allentrain.common.config.credentials import texts_in
from allentrain.common.config.params import Overrides, parse_overrides
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.common.plugins import import_plugins
from allentrain.data import DataLoader, DatasetReader
from allentrain.experiments.experiment import check_keys
from allentrain.experiments.inheritance import Inheritance, word_lists
from allentrain.experiments.runs.reading import SEED_KEYS
from allentrain.experiments.split_names import TRAIN, VALIDATION
from allentrain.experiments.train import train_model
from allentrain.models import Model
from allentrain.training import Trainer

logger = logging.getLogger(__name__)

DEFAULT_VALIDATION_SPLIT = 0.1
_READERS = ("dataset_reader", "validation_dataset_reader")
_SECTIONS = {"data_loader": DataLoader, "validation_data_loader": DataLoader, "trainer": Trainer}
# The other keys name the old data, or say where the old run was made.
_PLAIN_KEYS = (*SEED_KEYS, "batch_weight_key", "validation_split_seed")
_VOCABULARY_LIMITS = ("min_count", "max_vocab_size", "padding_token", "oov_token")


@one_version_of_each_url()
def fine_tune(
    archive_file: PathOrUrl,
    train_data_path: Any,
    serialization_dir: PathOrUrl,
    validation_data_path: Any = None,
    overrides: Overrides = "",
    **options: Any,
) -> Model | None:
    """With the archive's readers, the harmless settings of its loaders and trainer, and its vocabulary extended.

    Old rows keep their weights. With no validation data, a share of the training data is held out. `options` are
    those of `train_model`.
    """
    import_plugins(options.get("include_package") or ())
    source = os.fspath(archive_file)
    own_texts = {text for _, text in texts_in(parse_overrides(overrides))}
    with opened(archive_file) as contents:
        old = contents.config
        config = _inherited(old) | {
            "model": {"type": "from_archive", "archive_file": source},
            "vocabulary": {"type": "extend", "directory": source} | _vocabulary_settings(old),
            "train_data_path": train_data_path,
            "validation_data_path": validation_data_path,
        }
        params = Params(config).with_overrides(overrides)
        check_keys(params)
        _check_readers(params, contents, own_texts)
    word_lists(params.params, own_texts)  # Checked here, as the run will open them with no restraint.
    if params["validation_data_path"] is None:
        params.params.setdefault("validation_split", old.get("validation_split") or DEFAULT_VALIDATION_SPLIT)
    return train_model(params, serialization_dir, **options)


def _inherited(old: JsonDict) -> JsonDict:
    inheritance = Inheritance()
    config = {key: old[key] for key in _PLAIN_KEYS if key in old}
    config |= {key: inheritance.reader(old[key], key) for key in _READERS if key in old}
    config |= {key: inheritance.section(base, old[key], key) for key, base in _SECTIONS.items() if key in old}
    for key in ("datasets_for_vocab_creation", "datasets_for_labels"):
        if isinstance(old.get(key), list) and VALIDATION in old[key]:
            config[key] = [name for name in old[key] if name in (TRAIN, VALIDATION)]
    if inheritance.left_out and distributed.is_primary():
        logger.warning(
            "These settings of the archive's are left out, and -o can put them back: %s.",
            ", ".join(inheritance.left_out),
        )
    return config


def _vocabulary_settings(old: JsonDict) -> JsonDict:
    """Those that choose among new words. What the others added is in the vocabulary already."""
    settings = old["vocabulary"] if isinstance(old.get("vocabulary"), dict) else {}
    keys = [*_VOCABULARY_LIMITS]
    if settings.get("only_include_pretrained_words"):
        keys += ["only_include_pretrained_words", "pretrained_files"]
    return {key: settings[key] for key in keys if key in settings}


def _check_readers(params: Params, contents: Contents, own_texts: set[str]) -> None:
    """The run builds them with no restraint, so they are first built as the archive's own."""
    with contents.untrusted(own_texts):
        for key in _READERS:
            if params.params.get(key) is not None:
                plan_component(DatasetReader, params.params[key], Place(key, None))({})
