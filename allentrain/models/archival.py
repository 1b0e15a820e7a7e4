"""`model.tar.gz`: a trained model with everything that it needs but plugin code."""

import json
import tarfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from allentrain import __version__
from allentrain.common import JsonDict, Params, cached_transformers
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import PathOrUrl, cached_path, write_atomically
from allentrain.common.params import Overrides
from allentrain.common.registrable import imports_forbidden
from allentrain.data import DatasetReader, Vocabulary
from allentrain.models.model import Model
from allentrain.models.weights import load_weights, read_weights, save_weights
from allentrain.nn.randomness import seeded
from allentrain.nn.util import int_to_device

FORMAT_VERSION = 1
ARCHIVE_NAME = "model.tar.gz"
CONFIG_NAME = "config.json"
PRETRAINED_NAME = "pretrained"
META_NAME = "meta.json"
VOCABULARY_NAME = "vocabulary"
WEIGHTS_NAME = "weights.safetensors"

# These only set first values, which the archive's weights replace, and the files that they name may be gone.
_FIRST_VALUE_KEYS = ("initializer", "pretrained_file", "target_pretrain_file")


class Archive(NamedTuple):
    """`validation_dataset_reader` is the reader for data that is scored or predicted."""

    model: Model
    config: Params
    dataset_reader: DatasetReader
    validation_dataset_reader: DatasetReader
    meta: JsonDict


def archive_model(
    serialization_dir: PathOrUrl,
    weights: Mapping[str, torch.Tensor],
    archive_path: PathOrUrl | None = None,
    include_in_archive: Iterable[str] | None = None,
) -> Path:
    """Packs a run's config and vocabulary with `weights`, and the run's files that match `include_in_archive`."""
    run = Path(serialization_dir)
    target = Path(archive_path or run / ARCHIVE_NAME)
    extras = [path for pattern in (PRETRAINED_NAME, *(include_in_archive or ())) for path in sorted(run.glob(pattern))]
    with TemporaryDirectory(prefix=".archive-", dir=target.parent) as name, write_atomically(target) as temporary:
        scratch = Path(name)
        (scratch / META_NAME).write_text(json.dumps({"format_version": FORMAT_VERSION, "version": __version__}))
        save_weights(weights, scratch / WEIGHTS_NAME)
        members = {str(path.relative_to(run)): path for path in [run / CONFIG_NAME, run / VOCABULARY_NAME, *extras]}
        members = {name: path for name, path in members.items() if path not in (target, scratch)}
        # Weights hardly compress, and trying takes longer than all the rest.
        with tarfile.open(temporary, "w:gz", compresslevel=0, dereference=True) as archive:
            for member, path in (members | {each: scratch / each for each in (META_NAME, WEIGHTS_NAME)}).items():
                archive.add(path, member, filter=_anonymous)
    return target


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def load_archive(
    archive_file: PathOrUrl, cuda_device: int = -1, overrides: Overrides = "", weights_file: PathOrUrl | None = None
) -> Archive:
    """Loads an archive, an unpacked one, or the archive in a run directory. The model is in evaluation mode."""
    device = int_to_device(cuda_device)
    path = Path(cached_path(archive_file))
    if (path / ARCHIVE_NAME).is_file():
        path /= ARCHIVE_NAME
    with TemporaryDirectory() as scratch:
        folder = path if path.is_dir() else _unpack(path, Path(scratch))
        meta = _read_json(folder / META_NAME, archive_file)
        _check_format(meta, archive_file)
        config = Params(_read_json(folder / CONFIG_NAME, archive_file)).with_overrides(overrides)
        vocab = Vocabulary.from_files(folder / VOCABULARY_NAME)
        # Seeded, so that the throwaway first values do not move the caller's random generators.
        with imports_forbidden(), cached_transformers.bundled(folder / PRETRAINED_NAME), seeded(0):
            model = Model.from_params(_section(config, "model"), vocab=vocab, serialization_dir=str(folder))
            reader, validation_reader = (_reader(config, str(folder), validation) for validation in (False, True))
        load_weights(model, read_weights(weights_file or folder / WEIGHTS_NAME))
    return Archive(model.to(device).eval(), config, reader, validation_reader, meta)


def _unpack(path: Path, folder: Path) -> Path:
    try:
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
            # gzip's checksum is compared only when the stream is read to its end.
            while archive.fileobj.read(2**20):
                pass
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise DataError(
            f"this cannot be unpacked as a model archive: {str(error).splitlines()[0].rstrip(':')}.", path
        ) from None
    return folder


def _read_json(path: Path, archive_file: PathOrUrl) -> JsonDict:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise DataError(f"this is not a model archive or a finished run: it has no valid {path.name}.", archive_file)
    return value


def _check_format(meta: JsonDict, archive_file: PathOrUrl) -> None:
    version = meta.get("format_version")
    if not isinstance(version, int):
        raise DataError(
            "this archive was not written by allentrain: its meta.json has no format_version.", archive_file
        )
    if version > FORMAT_VERSION:
        raise DataError(f"this archive is from allentrain {meta.get('version')}. Upgrade to read it.", archive_file)


def _reader(config: Params, folder: str, validation: bool) -> DatasetReader:
    has_own = validation and config.get("validation_dataset_reader") is not None
    key = "validation_dataset_reader" if has_own else "dataset_reader"
    reader = DatasetReader.from_params(_section(config, key), serialization_dir=folder)
    return reader.uncapped() if validation and not has_own else reader


def _section(config: Params, key: str) -> Params:
    section = config.params.get(key)
    if not isinstance(section, dict | str):
        raise ConfigurationError(f"The archive's config has no {key}.")
    return Params({"type": section} if isinstance(section, str) else _without_first_values(section), f"{key}.")


def _without_first_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_first_values(item) for key, item in value.items() if key not in _FIRST_VALUE_KEYS}
    return [_without_first_values(item) for item in value] if isinstance(value, list) else value
