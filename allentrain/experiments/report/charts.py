"""The runs' curves, as SVG."""

import io
import re
from collections.abc import Sequence
from typing import Any

from allentrain.common.runtime.extras import import_extra
from allentrain.experiments.runs.reading import Run, score_names

COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
MAX_POINTS = 1000
# Text stays text, and nothing between dollar signs is taken for a formula.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def color_of(number: int) -> str:
    return COLORS[number % len(COLORS)]


def charts(runs: Sequence[Run]) -> list[str]:
    """The loss and the validation metrics by epoch, and then the step log's curves."""
    scores = score_names(runs)
    logged = {name for run in runs for line in run.log if line["kind"] == "step" for name in line["values"]}
    by_step = sorted(name for name in logged if re.match(r"recent/loss$|learning_rate|gradient_norm", name))
    with import_extra("matplotlib", "plots").rc_context(_STYLE):
        drawn = [*(_scores(runs, name) for name in scores), *(_steps(runs, name) for name in by_step[::-1])]
        return [_svg(axes) for axes in drawn if axes.lines]


def _axes(title: str) -> Any:
    axes = import_extra("matplotlib.figure", "plots").Figure((4.6, 2.9), layout="constrained").subplots()
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_xlabel("step")
    axes.grid(color="0.92")
    return axes


def _scores(runs: Sequence[Run], name: str) -> Any:
    axes = _axes(name)
    for number, run in enumerate(runs):
        style = {"color": color_of(number)}
        _plot(axes, _by_epoch(run, f"training_{name}"), linestyle="--", alpha=0.6, **style)
        _plot(axes, run.curve("validation", name) or _by_epoch(run, f"validation_{name}"), marker=".", **style)
        if (best := run.metrics.get(f"best_validation_{name}")) is not None:
            step = run.metrics.get("best_step", run.metrics["best_epoch"])
            axes.plot(step, best, marker="*", markersize=14, markeredgecolor="white", gid="best", **style)
    return axes


def _by_epoch(run: Run, key: str) -> list[tuple[Any, Any]]:
    return [(report.get("step", report["epoch"]), report[key]) for report in run.epochs if report.get(key) is not None]


def _steps(runs: Sequence[Run], name: str) -> Any:
    axes = _axes("training loss, by step" if name == "recent/loss" else name.replace("_", " "))
    for number, run in enumerate(runs):
        _plot(axes, run.curve("step", name), color=color_of(number), linewidth=1)
    return axes


def _plot(axes: Any, points: Sequence[tuple[Any, Any]], **style: Any) -> None:
    if points:
        marker = {"marker": "."} if len(points) == 1 else {}
        axes.plot(*zip(*points[:: 1 + len(points) // MAX_POINTS], strict=True), **marker | style)


def _svg(axes: Any) -> str:
    file = io.StringIO()
    axes.figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    document = file.getvalue()
    return document[document.index("<svg") :]
