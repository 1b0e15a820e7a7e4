"""Decides whether a config and its data may continue a saved run."""

import glob
import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import cached_path, file_digest, split_zip_member
from allentrain.common.util import sanitize

# Keys that cannot change what has already been learnt. Paths are among them, as the data is compared by content.
_FREE_KEYS = [
    *("*_data_path", "validation_sets", "test_sets", "evaluate_on_test", "batch_weight_key", "write_predictions"),
    *("include_in_archive", "distributed"),
    *(f"trainer.{key}" for key in ("num_epochs", "max_steps", "max_seconds", "min_epochs", "min_steps", "patience")),
    *(f"trainer.{key}" for key in ("callbacks", "enable_default_callbacks", "checkpointer", "max_skipped_updates")),
    *(f"trainer.{key}" for key in ("cuda_device", "compile", "activation_checkpointing", "write_predictions")),
]
_FREED_BY_RESET = {
    "optimizer": ["trainer*.optimizer"],
    "schedules": ["trainer*.learning_rate_scheduler", "trainer*.momentum_scheduler"],
    "random": ["random_seed", "numpy_seed", "pytorch_seed"],
}


def check_config_continues(saved: Params, given: Params, reset: Collection[str]) -> None:
    old, new = (
        Params(json.loads(json.dumps(each.params, default=os.fspath))).as_flat_dict() for each in (saved, given)
    )
    free = _FREE_KEYS + [pattern for name in reset for pattern in _FREED_BY_RESET[name]]
    changed = [key for key in sorted(old | new) if old.get(key) != new.get(key) and not _is_among(key, free)]
    if changed:
        lines = [f"{key} was {_show(old, key)}, and is now {_show(new, key)}." for key in changed[:10]]
        resets = [
            name for name, patterns in _FREED_BY_RESET.items() if any(_is_among(key, patterns) for key in changed)
        ]
        remedy = (
            f"To take the new settings from here on, add --reset {' '.join(resets)}."
            if resets
            else "Undo that, or start a new run."
        )
        raise ConfigurationError("\n".join(["This config cannot continue the saved run:", *lines, remedy]))


def _is_among(key: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(key, pattern) or fnmatchcase(key, f"{pattern}.*") for pattern in patterns)


def _show(config: JsonDict, key: str) -> str:
    return json.dumps(sanitize(config[key]))[:80] if key in config else "not set"


def check_data_continues(saved: Mapping[str, str], given: Mapping[str, str], paths: Mapping[str, Any]) -> None:
    for name in sorted({*saved, *given}):
        if saved.get(name) != given.get(name) and not name.startswith("test"):
            if name not in saved or name not in given:
                change = "was added" if name in given else "was removed"
            else:
                change = (
                    f"({paths[name]}) has changed: its checksum was {saved[name][:12]}, and is now {given[name][:12]}"
                )
            raise ConfigurationError(
                f"The saved run cannot continue, as the {name} data {change}. Restore it, or start a new run."
            )


def data_digest(data_path: Any) -> str:
    """A checksum of the content of the files that a data path names, or of the path itself if it names none."""
    digests = [file_digest(file) for file in _local_files(data_path)]
    return digests[0] if len(digests) == 1 else hashlib.sha256(json.dumps(digests or data_path).encode()).hexdigest()


def _local_files(value: Any) -> Iterator[Path]:
    """The files that the strings in a config value name, as a file, a folder, a glob or a URL."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _local_files(item)
    elif isinstance(value, str | os.PathLike) and value:
        location = split_zip_member(value)[0]
        if location.startswith(("http://", "https://", "s3://", "gs://", "file://")):
            location = cached_path(location)
        location = os.path.expanduser(location)
        for path in map(Path, [location] if os.path.exists(location) else sorted(glob.glob(location))):
            yield from filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path])
