"""Trains with a rising learning rate, to see where the loss falls and where it blows up (Smith 2017)."""

import math
from pathlib import Path
from typing import Any, override

import numpy as np

from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.common.runtime.extras import import_extra
from allentrain.common.util import dump_metrics
from allentrain.experiments.rehearsal import SeenEnough, rehearsal, train_watched
from allentrain.experiments.runs.output_guard import check_outputs, files_named_in
from allentrain.training import BatchGroup, GradientDescentTrainer, TrainerCallback, Update
from allentrain.training.callbacks.callback import Trainer
from allentrain.training.loop.progress import Limits
from allentrain.training.updates.base_scheduler import Lengths
from allentrain.training.updates.scheduler_group import SchedulerGroup

PLOT_NAME, RESULT_NAME = "lr-losses.png", "lr-losses.json"
SMOOTHING = 0.8


@one_version_of_each_url()
def find_learning_rate(
    params: Params,
    serialization_dir: PathOrUrl,
    start_lr: float = 1e-5,
    end_lr: float = 10,
    num_batches: int = 100,
    linear_steps: bool = False,
    stopping_factor: float | None = None,
    force: bool = False,
) -> JsonDict:
    """Writes a plot and the numbers. `suggested_lr` is a tenth of the rate at which the smoothed loss was lowest.

    It stops early if the loss is not finite, or is `stopping_factor` times the lowest so far.
    """
    check_positive(start_lr=start_lr, stopping_factor=stopping_factor)
    if not (start_lr < end_lr and num_batches > 1):
        raise ConfigurationError("--end-lr must be above --start-lr, and --num-batches above 1.")
    figure = import_extra("matplotlib.figure", "plots").Figure(layout="constrained")
    folder = Path(serialization_dir)
    outputs = [folder / PLOT_NAME, folder / RESULT_NAME]
    check_outputs(outputs, files_named_in(params.params), makes_folders=True)
    for output in outputs:
        if output.exists() and not force:
            raise ConfigurationError(f"{output} already exists. Replace it with --force.")
    spread: Any = np.linspace if linear_steps else np.geomspace
    rates = spread(start_lr, end_lr, num_batches).tolist()
    losses = _losses(params, rates, stopping_factor or math.inf)
    rates = rates[: len(losses)]
    # The first few are means of too few batches to count.
    skipped = len(losses) // 10
    suggested = rates[skipped + int(_smoothed(losses)[skipped:].argmin())] / 10

    _draw(figure.subplots(), rates, losses, suggested, linear_steps)
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / PLOT_NAME)
    result = {"suggested_lr": suggested, "learning_rates": rates, "losses": losses}
    dump_metrics(folder / RESULT_NAME, result)
    return result


def _smoothed(losses: list[float]) -> np.ndarray:
    decay = SMOOTHING ** np.arange(len(losses))
    return np.convolve(losses, decay)[: len(losses)] / decay.cumsum()


def _draw(axes: Any, rates: list[float], losses: list[float], suggested: float, is_linear: bool) -> None:
    axes.plot(rates, losses, color="0.8", label="each batch")
    axes.plot(rates, _smoothed(losses), label="smoothed")
    axes.axvline(suggested, color="C1", linestyle="--", label=f"suggested: {suggested:.2g}")
    axes.set(xscale="linear" if is_linear else "log", xlabel="learning rate", ylabel="loss")
    twice_the_first = losses[0] + abs(losses[0]) + 1e-9
    axes.set_ylim(top=min(axes.get_ylim()[1], twice_the_first), bottom=min(0, *losses))
    axes.legend()


def _losses(params: Params, rates: list[float], stopping_factor: float) -> list[float]:
    with rehearsal(params) as (_, trainer):
        if not isinstance(trainer, GradientDescentTrainer):
            raise ConfigurationError("find-lr needs a trainer that has an optimizer.")
        trainer.validator.loaders = {}
        vars(trainer.limits).update(vars(Limits(max_steps=len(rates) + 1)))
        for optimization in trainer.optimizations.values():
            optimization.schedules = SchedulerGroup(optimization.optimizer, optimization.parameters, {}, Lengths())
        ramp = _Ramp(rates, stopping_factor)
        train_watched(trainer, ramp)
    if len(ramp.losses) < 2:
        raise ConfigurationError("The loss was not finite from the start. Try a lower --start-lr.")
    return ramp.losses


class _Ramp(TrainerCallback):
    def __init__(self, rates: list[float], stopping_factor: float) -> None:
        super().__init__()
        self._rates, self._stopping_factor = rates, stopping_factor
        self.losses: list[float] = []

    @override
    def on_batch_start(self, trainer: Trainer, group: BatchGroup) -> None:
        for optimization in trainer.optimizations.values():
            for parameters in optimization.optimizer.param_groups:
                parameters["lr"] = self._rates[len(self.losses)]

    @override
    def on_batch_end(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        loss = sum(update.loss for update in updates)
        if math.isfinite(loss):
            self.losses.append(loss)
        if (
            not math.isfinite(loss)
            or len(self.losses) == len(self._rates)
            or 0 < self._stopping_factor * min(self.losses) < loss
        ):
            raise SeenEnough
