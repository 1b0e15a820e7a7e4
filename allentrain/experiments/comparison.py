"""Puts runs side by side."""

import csv
import io
import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os.path import commonpath
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config.credentials import without_credentials
from allentrain.common.config.dotted_keys import flatten
from allentrain.common.file_utils import PathOrUrl, cached_path, read_json_object
from allentrain.experiments.runs.reading import SEED_KEYS, Run, find_runs, score_of, signed_metrics
from allentrain.experiments.split_names import TEST, TRAIN, VALIDATION

logger = logging.getLogger(__name__)

BEST = "best_validation_"
# The identity of the data covers the way that it was split.
_NOT_SETTINGS = (*SEED_KEYS, "validation_split_by")


def compare_runs(folders: Iterable[PathOrUrl], metrics: Sequence[str] = ()) -> list[JsonDict]:
    """A row for each setting, the best first, with the `config` keys that differ and each metric's mean over seeds.

    The first run's validation metric ranks them, unless one of `metrics` starts with + or -. Rows are ranked only
    against those that were `scored_on` the same data.
    """
    runs = find_runs(folders)
    validated_by = [f"{name[0]}{BEST}{name[1:]}" for name in signed_metrics(runs[0].config)]
    ranking = [name for name in metrics if name.startswith(("+", "-"))] or validated_by
    known = {name for run in runs for name in run.metrics}
    for signed in metrics:
        name = signed.lstrip("+-")
        if name not in known:
            raise ConfigurationError(f"No run has the metric {name}.\n{suggest(name, known, 'metrics')}")
    names = list(dict.fromkeys(name.lstrip("+-") for name in (*ranking, *metrics)))
    groups: dict[str, list[Run]] = defaultdict(list)
    for run, own in zip(runs, differing_keys(runs), strict=True):
        # A run that has not finished would drag its setting's mean down.
        groups[json.dumps([own, run.is_finished, _scored_on(run, names)])].append(run)
    rows = [_row(json.loads(setting)[0], group, names) for setting, group in groups.items()]
    data_sets = list(dict.fromkeys(row["scored_on"] for row in rows))
    if len(data_sets) > 1:
        logger.warning("These runs were scored on %d different sets of data, and each is ranked apart.", len(data_sets))

    def place(row: JsonDict) -> tuple[int, float]:
        score = score_of({name: metric["mean"] for name, metric in row["metrics"].items()}, ranking, "")
        return data_sets.index(row["scored_on"]), math.inf if score is None else -score

    return sorted(rows, key=place)


def _scored_on(run: Run, metric_names: list[str]) -> str:
    """The identity of the data that those metrics are measured on."""
    kinds = dict.fromkeys(next(filter(name.startswith, (TRAIN, TEST)), VALIDATION) for name in metric_names)
    return "+".join(run.data_identity(kind) or "none" for kind in kinds)


def differing_keys(runs: list[Run]) -> list[JsonDict]:
    """Each run's values of the dotted keys, but for the seeds, in which any two differ, and of `training_data`."""
    settings = list(map(_settings, runs))
    first = settings[0]
    keys = sorted({key for own in settings for key in own | first if own.get(key) != first.get(key)})
    return [{key: own.get(key) for key in keys} for own in settings]


def _settings(run: Run) -> JsonDict:
    settings = {key: value for key, value in flatten(without_credentials(run.config)) if key not in _NOT_SETTINGS}
    return settings | {"training_data": run.data_identity(TRAIN)}


def _row(config: JsonDict, runs: list[Run], names: list[str]) -> JsonDict:
    metrics = {}
    for name in names:
        values = [value for run in runs if isinstance(value := run.metrics.get(name), int | float)]
        metrics[name] = {"mean": fmean(values) if values else None, "stdev": stdev(values) if values[1:] else None}
    return {
        "runs": [str(run.path) for run in runs],
        "finished": runs[0].is_finished,
        "scored_on": _scored_on(runs[0], names),
        "config": config,
        "metrics": metrics,
    }


def as_table(rows: list[JsonDict]) -> str:
    def number(metric: JsonDict) -> str:
        spread = "" if metric["stdev"] is None else f" ± {metric['stdev']:.2g}"
        return "" if metric["mean"] is None else f"{metric['mean']:.4g}{spread}"

    rows = _with_data_shown(rows)
    lines = [["run", "seeds", *rows[0]["metrics"], *rows[0]["config"]]]
    for row, before in zip(rows, [rows[0], *rows], strict=False):
        if row["scored_on"] != before["scored_on"]:
            lines.append([""] * len(lines[0]))
        seeds = f"{len(row['runs'])}{'' if row['finished'] else ' (unfinished)'}"
        lines.append([_name(row), seeds, *map(number, row["metrics"].values()), *map(_shown, row["config"].values())])
    lines = [[cell if cell.isprintable() else json.dumps(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def _with_data_shown(rows: list[JsonDict]) -> list[JsonDict]:
    if len({row["scored_on"] for row in rows}) == 1:
        return rows
    return [row | {"config": {"scored_on": row["scored_on"]} | row["config"]} for row in rows]


def as_csv(rows: list[JsonDict]) -> str:
    rows = _with_data_shown(rows)
    lines = [
        [
            "run",
            "seeds",
            "finished",
            *(f"{name}_{part}" for name in rows[0]["metrics"] for part in ("mean", "stdev")),
            *rows[0]["config"],
        ]
    ]
    for row in rows:
        numbers = (value for metric in row["metrics"].values() for value in metric.values())
        lines.append([_name(row), len(row["runs"]), row["finished"], *numbers, *row["config"].values()])
    return _csv(lines)


def results_table(folder: PathOrUrl, keys: Sequence[str] | None = None, file_name: str = "metrics.json") -> str:
    """A line for each file of that name under the folder, with commas between its `keys`; by default, all of them."""
    files = {str(path): read_json_object(path) for path in sorted(Path(cached_path(folder)).rglob(file_name))}
    keys = keys or list(dict.fromkeys(key for metrics in files.values() for key in metrics))
    rows = [[name, *(metrics.get(key, "N/A") for key in keys)] for name, metrics in files.items()]
    return _csv([["model_run", *keys], *rows])


def _name(row: JsonDict) -> str:
    """The folder of a setting's seeds."""
    try:
        return commonpath(row["runs"]) or " ".join(row["runs"])
    except ValueError:
        return " ".join(row["runs"])


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _csv(lines: Iterable[Iterable[Any]]) -> str:
    def cell(value: Any) -> Any:
        text = value if isinstance(value, int | float) else _shown(value)
        # A spreadsheet would run such a text as a formula.
        return f"'{text}" if isinstance(text, str) and text.lstrip().startswith(("=", "+", "-", "@")) else text

    file = io.StringIO()
    csv.writer(file).writerows(map(cell, line) for line in lines)
    return file.getvalue()
