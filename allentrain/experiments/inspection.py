"""Looks at a config's data without training."""

import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.construction import Place, plan_component
from allentrain.common.config.signatures import constructor_keys
from allentrain.common.file_utils import PathOrUrl, write_atomically
from allentrain.data import Vocabulary
from allentrain.experiments.experiment import Experiment
from allentrain.experiments.runs.output_guard import check_outputs, files_named_in
from allentrain.experiments.split_names import TRAIN
from allentrain.experiments.splits.splits import Splits


def _splits(params: Params, scratch: str) -> Splits:
    """The model and the trainer may be left out. If they are there, they are checked too."""
    config = params.duplicate().params
    plan_component(Experiment, config, Place("", frozenset(["model", "trainer", "data_loader", "serialization_dir"])))
    data_keys = {key: value for key, value in config.items() if key in constructor_keys(Splits)}
    return Splits.from_params({"data_loader": {"batch_size": 1}} | data_keys, serialization_dir=scratch)


def build_vocab(params: Params, output_path: PathOrUrl, force: bool = False) -> Vocabulary:
    """Writes the config's vocabulary as a `.tar.gz`, which the `from_files` vocabulary reads."""
    target = Path(output_path)
    if not target.name.endswith(".tar.gz"):
        raise ConfigurationError(f"The vocabulary's file name must end in .tar.gz, not {target.name}.")
    check_outputs([target], files_named_in(params.params), makes_folders=True)
    if target.exists() and not force:
        raise ConfigurationError(f"{target} already exists. Replace it with --force.")
    with TemporaryDirectory() as scratch, TemporaryDirectory() as folder:
        vocab = _splits(params, scratch).build_vocabulary()
        vocab.save_to_files(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(target) as temporary, tarfile.open(temporary, "w:gz") as archive:
            for file in sorted(Path(folder).iterdir()):
                archive.add(file, file.name)
    return vocab


def count_instances(params: Params) -> dict[str, int]:
    """The number of instances in each split, and of batches in a training epoch if the config has a loader."""
    with TemporaryDirectory() as scratch:
        loaders = _splits(params, scratch).loaders
        counts = {name: loader.num_instances() for name, loader in loaders.items()}
        batches = loaders[TRAIN].num_batches(0, 0) if "data_loader" in params else None
    return counts if batches is None else counts | {"batches_per_epoch": batches}
