"""Reads an archive: its model, with the readers that feed it."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import torch

from allentrain.archives.contents import opened, section_of, without_first_values
from allentrain.archives.file_names import WEIGHTS_NAME
from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config.credentials import PLACEHOLDER, texts_in
from allentrain.common.config.dotted_keys import flatten
from allentrain.common.config.params import Overrides, parse_overrides
from allentrain.common.file_utils import PathOrUrl, cached_path, is_gzip
from allentrain.data import DatasetReader
from allentrain.data.dataset_readers.record_reader import with_encoding
from allentrain.models.model import Model
from allentrain.nn.randomness import seeded
from allentrain.nn.util import int_to_device
from allentrain.nn.util.devices import avoid_cudnn_attention
from allentrain.nn.weights import Weights, copy_to_cpu, load_weights, read_state_dict

logger = logging.getLogger(__name__)


class Archive(NamedTuple):
    """`validation_dataset_reader` is the reader for data that is scored or predicted."""

    model: Model
    config: Params
    dataset_reader: DatasetReader
    validation_dataset_reader: DatasetReader
    meta: JsonDict

    def for_encoding(self, encoding: str | None) -> "Archive":
        """With readers for files in that encoding, and not UTF-8. `None` is for the run's own files."""
        return self._replace(
            dataset_reader=with_encoding(self.dataset_reader, encoding),
            validation_dataset_reader=with_encoding(self.validation_dataset_reader, encoding),
        )

    def extract_module(self, path: str, freeze: bool = True) -> torch.nn.Module:
        """The submodule of that name, for use in another model."""
        modules = dict(self.model.named_modules())
        if path not in modules:
            raise ConfigurationError(f"The model has no module {path}.\n{suggest(path, modules, 'modules', 10)}")
        return modules[path].requires_grad_(not freeze)


def load_archive(
    archive_file: PathOrUrl, cuda_device: int = -1, overrides: Overrides = "", weights_file: PathOrUrl | None = None
) -> Archive:
    """Loads an archive, ours or AllenNLP's, an unpacked one, or a run directory's. The model is in evaluation mode."""
    device = int_to_device(cuda_device)
    if device.type == "cuda":
        avoid_cudnn_attention()
    with opened(archive_file) as contents:
        config = Params(contents.config).with_overrides(overrides)
        own_paths = [text for _, text in texts_in(parse_overrides(overrides))]
        _note_missing_credentials(config)
        # Seeded, so that the throwaway first values do not move the caller's random generators.
        with contents.untrusted(own_paths), seeded(0):
            model = contents.build_model(config)
            reader = _reader(config, str(contents.folder), validation=False)
            validation_reader = _reader(config, str(contents.folder), validation=True)
        # A cap was meant for the data of the run. Only one that the caller sets now applies to other data.
        given = dict(flatten(parse_overrides(overrides)))
        if not any(key.endswith("max_instances") for key in given):
            reader = reader.uncapped()
            validation_reader = validation_reader.uncapped()
        load_weights(model, contents.weights_for(model, weights_file))
    asked = given.get("trainer.precision")
    model.precision_on_gpu = asked if asked in ("fp32", "bf16", "fp16") else contents.meta.get("precision", "fp32")
    archive = Archive(model.to(device).eval(), config, reader, validation_reader, contents.meta)
    return archive if any(key.endswith(".encoding") for key in given) else archive.for_encoding("utf-8")


def describe_archive(archive_file: PathOrUrl) -> tuple[JsonDict, JsonDict]:
    """Its config and its `meta.json`, with no model built."""
    with opened(archive_file) as contents:
        return contents.config, contents.meta


def read_archived_weights(path: PathOrUrl) -> Weights:
    """Those of an archive, a run directory, a checkpoint, or a file of weights."""
    local = Path(cached_path(path))
    if (local / WEIGHTS_NAME).is_file():
        return read_state_dict(local / WEIGHTS_NAME)
    if local.is_file() and not is_gzip(local):
        return read_state_dict(local)
    with opened(path) as contents:
        return copy_to_cpu(read_state_dict(contents.weights_file))  # Windows cannot remove a file that is mapped.


def _reader(config: Params, folder: str, validation: bool) -> DatasetReader:
    has_own = validation and config.get("validation_dataset_reader") is not None
    key = "validation_dataset_reader" if has_own else "dataset_reader"
    return DatasetReader.from_params(section_of(config, key), serialization_dir=folder)


def _note_missing_credentials(config: Params) -> None:
    """Our own components need none once they are trained, but a plugin's may."""
    for section in ("model", "dataset_reader", "validation_dataset_reader"):
        for key, text in texts_in(without_first_values(config.params.get(section)), section):
            if PLACEHOLDER in text and not re.search(r"\.(tokenizer|transformer)_kwargs\.|model_name$", key):
                logger.warning("The archive does not hold the credential %s. If it is needed, override it.", key)
