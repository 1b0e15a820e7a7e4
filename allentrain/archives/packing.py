"""Writes `model.tar.gz`: a trained model with everything that it needs but plugin code."""

import json
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from allentrain import __version__
from allentrain.archives.contents import data_of_run, read_part
from allentrain.archives.file_names import (
    ARCHIVE_NAME,
    BEST_WEIGHTS_NAME,
    CONFIG_NAME,
    FORMAT_VERSION,
    META_NAME,
    PRETRAINED_NAME,
    VOCABULARY_NAME,
    WEIGHTS_NAME,
)
from allentrain.archives.further_training import source_of
from allentrain.archives.loading import describe_archive
from allentrain.common import Params
from allentrain.common.config import defaults
from allentrain.common.file_utils import PathOrUrl, write_atomically
from allentrain.nn.weights import read_state_dict, save_weights

_CHUNK = 2**20


def archive_model(
    serialization_dir: PathOrUrl,
    weights: Mapping[str, torch.Tensor] | str = BEST_WEIGHTS_NAME,
    archive_path: PathOrUrl | None = None,
    include_in_archive: Iterable[str] | None = None,
    *,
    config: Params | None = None,
    precision: str = "fp32",
) -> Path:
    """Packs a run's config and vocabulary with `weights`, or the run's file of that name.

    `include_in_archive` has globs of further files of the run. `config` stands in for the saved one, which lacks the
    credentials that it takes to open a `from_archive` model's URL. `precision` is that of the run's validation.
    """
    run = Path(serialization_dir)
    target = Path(archive_path or run / ARCHIVE_NAME)
    target = target / ARCHIVE_NAME if target.is_dir() else target
    extras = [path for pattern in (PRETRAINED_NAME, *(include_in_archive or ())) for path in sorted(run.glob(pattern))]
    meta = {"format_version": FORMAT_VERSION, "version": __version__, "defaults": dict(defaults.current())}
    meta["data"] = data_of_run(run)
    meta["precision"] = precision
    with TemporaryDirectory(prefix=".archive-", dir=target.parent) as folder, write_atomically(target) as temporary:
        scratch = Path(folder)
        (scratch / META_NAME).write_text(json.dumps(meta))
        settings = read_part(run / CONFIG_NAME, run) if config is None else config.params
        Params(_standing_alone(settings)).to_file(scratch / CONFIG_NAME)
        save_weights(read_state_dict(run / weights) if isinstance(weights, str) else weights, scratch / WEIGHTS_NAME)
        members = {str(path.relative_to(run)): path for path in [run / VOCABULARY_NAME, *extras]}
        members = {name: path for name, path in members.items() if path not in (target, scratch)}
        own = {name: scratch / name for name in (META_NAME, CONFIG_NAME, WEIGHTS_NAME)}
        # Weights hardly compress, and trying takes longer than all the rest.
        with tarfile.open(temporary, "w:gz", compresslevel=0, dereference=True) as archive:
            archive.copybufsize = _CHUNK  # type: ignore[attr-defined]
            # Our own files come first, and none of the run's takes their place.
            for member, path in (own | members | own).items():
                archive.add(path, member, filter=_anonymous)
    return target


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _standing_alone(part: Any) -> Any:
    """With the config of each archive's model in the place of its path."""
    if source := source_of(part):
        config, _ = describe_archive(source)
        return config["model"]
    if isinstance(part, dict):
        return {key: _standing_alone(item) for key, item in part.items()}
    return list(map(_standing_alone, part)) if isinstance(part, list) else part
