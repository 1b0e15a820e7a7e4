"""The list of a checkpoint's files. It tells whether the checkpoint is whole, and what else lies in its folder."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count
from pathlib import Path, PurePosixPath

from allentrain.common.checks import DataError
from allentrain.common.file_utils import file_digest

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
"""Since version 2, the best weights are not stored again if they are the checkpoint's own."""
MANIFEST_NAME = "manifest.json"


def write_manifest(folder: Path, step: int) -> None:
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    with ThreadPoolExecutor() as threads:
        digests = dict(zip(files, threads.map(file_digest, files), strict=True))
    manifest = {
        "format_version": FORMAT_VERSION,
        "step": step,
        "sha256": {path.relative_to(folder).as_posix(): digest for path, digest in digests.items()},
    }
    (folder / MANIFEST_NAME).write_text(json.dumps(manifest, indent=2) + "\n")


def find_damage(folder: Path) -> str | None:
    try:
        manifest = json.loads((folder / MANIFEST_NAME).read_text())
        if manifest["format_version"] > FORMAT_VERSION:
            raise DataError("this checkpoint was written by a newer allentrain. Upgrade to continue from it.", folder)
        if not manifest["sha256"]:
            return f"{MANIFEST_NAME} lists no files"
        for name, digest in dict(manifest["sha256"]).items():
            if file_digest(folder / name) != digest:
                return f"{name} is cut short or changed, as its checksum is wrong"
    except FileNotFoundError as error:
        return f"{Path(error.filename).name} is missing"
    except (ValueError, KeyError, TypeError):
        return f"{MANIFEST_NAME} is cut short or changed"
    return None


def move_out_unlisted(checkpoint: Path) -> None:
    """Saves what a user has put in a checkpoint that is about to be removed."""
    others = unlisted_paths(checkpoint)
    if not others:
        return
    kept = unused_path(checkpoint.with_name(f"kept_from_{checkpoint.stem}"))
    for path in others:
        place = kept / path.relative_to(checkpoint)
        place.parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)
    logger.warning("%s is removed. What else was in it, such as %s, is now in %s.", checkpoint, others[0].name, kept)


def unlisted_paths(folder: Path) -> list[Path]:
    """The outermost files and folders that are not the checkpoint's own. With no readable manifest, that is all."""
    try:
        names = [MANIFEST_NAME, *json.loads((folder / MANIFEST_NAME).read_text())["sha256"]]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        names = []
    own_files = {folder / name for name in names}
    own_folders = {folder} | {folder / parent for name in names for parent in PurePosixPath(name).parents}
    own = own_files | own_folders
    return [path for path in sorted(folder.rglob("*")) if path.parent in own_folders and path not in own]


def unused_path(wanted: Path) -> Path:
    numbered = (wanted.with_name(f"{wanted.name}_{number}") for number in count(2))
    return next(path for path in chain([wanted], numbered) if not path.exists())
