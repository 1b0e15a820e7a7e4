"""Holds all the trials of a sweep to the same data, as their scores are ranked against one another."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.files.digests import data_digest
from allentrain.experiments.runs.data_identity import identity_of
from allentrain.experiments.runs.reading import Run, signed_metrics
from allentrain.experiments.runs.record import RunRecord
from allentrain.experiments.split_names import TEST, VALIDATION, data_paths
from allentrain.experiments.sweep.search_space import SearchSpace


def check_scored_alike(params: Params, space: SearchSpace) -> None:
    def yardstick(chosen: dict[str, Any]) -> tuple[str | None, list[str]]:
        config = params.with_overrides(space.overrides(chosen)).params
        return identity_of(VALIDATION, config, RunRecord(data_paths(config))), signed_metrics(config)

    first = space.first()
    for key in first:
        if any(yardstick(first | {key: value}) != yardstick(first) for value in space.landmarks(key)):
            raise ConfigurationError(
                f"The space varies {key}, which changes the validation data or its metric, so the trials' scores "
                "could not be compared.\nTake it out of the space, or give one validation_data_path for all."
            )


def check_data_unchanged(runs: Iterable[tuple[Run, Params]]) -> None:
    """Each run comes with the config that it was given."""
    digest_now = cache(lambda path: data_digest(json.loads(path)))
    for run, config in runs:
        for name, path in data_paths(config.params).items():
            before = run.record.data_sha256.get(name)
            if not name.startswith(TEST) and before not in (None, digest_now(json.dumps(path, default=str))):
                raise ConfigurationError(
                    f"The {name} data ({path}) has changed since {run.path} was trained, so later scores could not "
                    "be compared with it.\nUndo that, or start a new sweep."
                )
