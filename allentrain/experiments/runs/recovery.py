"""Decides whether a config and its data may continue a saved run."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.credentials import without_credentials
from allentrain.common.config.dotted_keys import flatten
from allentrain.common.file_utils import file_digest
from allentrain.common.files.digests import local_files
from allentrain.data.fingerprint import Fingerprint
from allentrain.experiments.runs.directory import SavedRun
from allentrain.experiments.runs.file_names import METRICS_NAME
from allentrain.training.checkpoints.checkpointer import CHECKPOINTS_NAME

# The top-level keys of data paths, whose files are compared by content instead.
_DATA_KEYS = ["*_data_path", "validation_sets", "test_sets"]
# Keys that cannot change the meaning of what has been saved.
_FREE_KEYS = [
    *("evaluate_on_test", "batch_weight_key", "write_predictions", "include_in_archive", "distributed"),
    *("validation_data_loader", "trainer.validation_schedule"),
    *(f"trainer.{key}" for key in ("num_epochs", "max_steps", "max_seconds", "min_epochs", "min_steps", "patience")),
    *(f"trainer.{key}" for key in ("callbacks", "enable_default_callbacks", "checkpointer", "max_skipped_updates")),
    *(f"trainer.{key}" for key in ("cuda_device", "compile", "activation_checkpointing", "write_predictions")),
    *("trainer.engine", "model.embedding_sources"),
    "validation_split_by",  # A run keeps the way that it started with.
    *(f"*data_loader.{key}" for key in ("num_workers", "cache_directory")),
]
_FREED_BY_RESET = {
    "optimizer": ["trainer*.optimizer"],
    "schedules": ["trainer*.learning_rate_scheduler", "trainer*.momentum_scheduler"],
    "random": ["random_seed", "numpy_seed", "pytorch_seed"],
}


def check_run_continues(saved: SavedRun, given: Params, reset: Collection[str]) -> None:
    _check_config_continues(saved.config, given, reset)
    if (saved.path / METRICS_NAME).exists() and not any((saved.path / CHECKPOINTS_NAME).glob("step_*")):
        raise ConfigurationError(f"The run in {saved.path} is finished, and has no checkpoint to continue from.")


def _check_config_continues(saved: Params, given: Params, reset: Collection[str]) -> None:
    """Refuses a config that differs in a key that is neither free nor among those being reset."""
    old, new = _settings(saved), _settings(given)
    free = _FREE_KEYS + [pattern for name in reset for pattern in _FREED_BY_RESET[name]]
    changed = [key for key in sorted(old | new) if old.get(key) != new.get(key) and not _is_among(key, free)]
    if changed:
        lines = [f"{key} was {_show(old, key)}, and is now {_show(new, key)}." for key in changed[:10]]
        resets = {_reset_that_frees(key) for key in changed}
        if "" in resets:
            remedy = "Undo that, or start a new run."
        else:
            remedy = f"To take the new settings from here on, add --reset {' '.join(sorted({*resets, *reset}))}."
        raise ConfigurationError("\n".join(["This config cannot continue the saved run:", *lines, remedy]))


def _settings(config: Params) -> JsonDict:
    """By dotted key, and as they read back from `config.json`."""
    settings = {key: value for key, value in config.params.items() if not _is_among(key, _DATA_KEYS)}
    return dict(flatten(without_credentials(json.loads(json.dumps(settings, default=os.fspath)))))


def _reset_that_frees(key: str) -> str:
    return next((name for name, patterns in _FREED_BY_RESET.items() if _is_among(key, patterns)), "")


def _is_among(key: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(key, pattern) or fnmatchcase(key, f"{pattern}.*") for pattern in patterns)


def _show(config: JsonDict, key: str) -> str:
    return json.dumps(config[key])[:200] if key in config else "not set"


def check_data_continues(saved: Mapping[str, Any], given: Mapping[str, Any], paths: Mapping[str, Any]) -> None:
    """Compares two sets of `data_digest`s by name. Test data may change, as training never sees it."""
    saved = without_credentials(dict(saved))
    for name in sorted({*saved, *given}):
        if name in saved and saved[name] == without_credentials(paths.get(name)):  # It was known by its URL alone.
            continue
        if saved.get(name) != given.get(name) and not name.startswith("test"):
            if name in saved and name in given:
                change = _describe_change(saved[name], paths[name])
            else:
                change = "was added" if name in given else "was removed"
            raise ConfigurationError(
                f"The saved run cannot continue, as the {name} data {change}.\nUndo that, or start a new run."
            )


def check_instances_continue(saved: Mapping[str, Sequence[str]], given: Mapping[str, Fingerprint]) -> None:
    for name in saved.keys() & given.keys():
        before = Fingerprint(*saved[name])
        if before.extent == given[name].extent and before != given[name]:
            raise ConfigurationError(
                f"The saved run cannot continue, as the {name} data now turns into other tokens or labels.\n"
                "Its files are the same, so a reader, a tokenizer or an indexer has changed.\n"
                "Undo that, or start a new run."
            )


def _describe_change(saved: Any, data_path: Any) -> str:
    files = sorted(set(local_files(data_path)))
    if not files:
        return f"is not found at {data_path}"
    changed = [str(file) for file in files if file_digest(file) not in json.dumps(saved)]
    if not changed:
        return f"({data_path}) has lost a file, or is arranged differently"
    return f"has changed: the run started with other content than is now in {', '.join(changed[:5])}"
