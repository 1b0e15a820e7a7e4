"""The names of the files that a run writes. Anything else in its folder belongs to the user."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from allentrain.archives.file_names import CONFIG_NAME, RECORD_NAME, VOCABULARY_NAME
from allentrain.common.checks import DataError
from allentrain.common.file_utils import read_json_object

LOG_NAME = "out.log"
METRICS_NAME = "metrics.json"

# What a run writes at the top of its folder, and in each folder inside that. A match that is a folder is ours whole.
_NAMES = {
    ".": r"(config|run|metrics(_epoch_\d+)?)\.json|out\.log|model\.tar\.gz|best\.safetensors|\.archive-.*|wandb",
    "attention": r"example_\d+_epoch_\d+_step_\d+\.png",
    "checkpoints": r"step_\d+(\.(partial|damaged|replaced))?|removed\.partial",
    "log": r"steps\.jsonl",
    "log/train": r"events\.out\.tfevents\..*\.allentrain",
    "log/validation": r"events\.out\.tfevents\..*\.allentrain",
    "predictions": r"validation(_.+)?_epoch_\d+_step_\d+\.jsonl",
    "pretrained": r"\d+|index\.json",
    "vocabulary": r"meta\.json|non_padded_namespaces\.txt",
}
FOLDERS = [name for name in _NAMES if name != "."]
# What is being written goes first into a hidden file beside its place.
_UNFINISHED = re.compile(r"\.(.+)\.partial")


def is_run(folder: Path) -> bool:
    """Whether a run has got as far as training there."""
    return (folder / CONFIG_NAME).is_file() and (folder / VOCABULARY_NAME).is_dir()


def own_files(run: Path) -> Iterator[Path]:
    """What the run in that folder has written."""
    for folder in _NAMES:
        yield from (path for path in sorted((run / folder).glob("*")) if is_own(run, path))


def is_own(run: Path, path: Path) -> bool:
    """Whether the run writes this path, or a folder that holds it."""
    if not path.is_relative_to(run):
        return False
    relative = path.relative_to(run)
    return any(_is_named_like_ours(run, part) for part in (relative, *relative.parents[:-1]))


def _is_named_like_ours(run: Path, path: Path) -> bool:
    folder = path.parent.as_posix()
    unfinished = _UNFINISHED.fullmatch(path.name)
    name = unfinished[1] if unfinished else path.name
    if folder == "predictions" and name.removesuffix(".jsonl") in _scored_sets(run):
        return True
    if folder == VOCABULARY_NAME and name in _vocabulary_files(run):
        return True
    return folder in _NAMES and re.fullmatch(_NAMES[folder], name) is not None


def _vocabulary_files(run: Path) -> Collection[str]:
    try:
        return read_json_object(run / VOCABULARY_NAME / "meta.json").get("files", ())
    except DataError:
        return ()


def _scored_sets(run: Path) -> Collection[str]:
    try:
        return read_json_object(run / RECORD_NAME).get("data_sha256", ())
    except DataError:
        return ()
