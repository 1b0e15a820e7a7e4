"""The loader that an archive was validated with, for other data."""

from typing import Any

from allentrain.archives import Archive
from allentrain.common import Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.registrable import imports_forbidden
from allentrain.data import DataLoader, DatasetReader
from allentrain.experiments.inheritance import Inheritance


def loader_for(archive: Archive, reader: DatasetReader, data_path: Any, batch_size: int | None = None) -> DataLoader:
    key = "validation_data_loader" if archive.config.get("validation_data_loader") else "data_loader"
    settings = archive.config.params.get(key)
    if not isinstance(settings, dict):
        raise ConfigurationError(f"The archive's config has no {key}.")
    params = Params(Inheritance(keeps_plugins_text=True).section(DataLoader, settings, key), f"{key}.").duplicate()
    if batch_size is not None:
        _set_batch_size(params, batch_size)
    with imports_forbidden():
        return DataLoader.from_params(params, reader=reader, data_path=data_path)


def _set_batch_size(loader: Params, batch_size: int) -> None:
    if loader.get("batch_sampler") is not None:
        loader["batch_sampler"] = {"type": "bucket", "batch_size": batch_size}
    elif isinstance(loader.get("scheduler"), Params):
        loader["scheduler"]["batch_size"] = batch_size
    else:
        loader["batch_size"] = batch_size
