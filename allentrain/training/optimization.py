"""A set of parameters, and everything that turns their gradients into an update."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import torch

from allentrain.common import FromParams, Lazy, Supplies
from allentrain.common.checks import AllentrainError, ConfigurationError, check_positive, suggest
from allentrain.common.lazy import built
from allentrain.common.util import matches_any
from allentrain.training.engines import Engine
from allentrain.training.learning_rate_schedulers import LearningRateScheduler
from allentrain.training.momentum_schedulers import MomentumScheduler
from allentrain.training.optimizers import ModelParameters, Optimizer
from allentrain.training.scheduler import SUPPLIED, Lengths, Scheduler

OptimizerArgument = Annotated[Lazy[Optimizer], Supplies("model_parameters")] | torch.optim.Optimizer
LearningRateArgument = Annotated[Lazy[LearningRateScheduler], Supplies(*SUPPLIED)] | Scheduler | None
MomentumArgument = Annotated[Lazy[MomentumScheduler], Supplies(*SUPPLIED)] | Scheduler | None


class TrainingDiverged(AllentrainError):
    """Too many updates were skipped for a loss or a gradient that was not finite."""


@dataclass
class GradientNoise(FromParams):
    """Gaussian noise of variance eta / (1 + updates) ** gamma (Neelakantan et al. 2015), added after clipping."""

    eta: float = 0.01
    gamma: float = 0.55

    def __post_init__(self) -> None:
        check_positive(eta=self.eta)

    def deviation(self, updates: int) -> float:
        return math.sqrt(self.eta / (1 + updates) ** self.gamma)


@dataclass
class Counts:
    applied: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    applied_in_epoch: int = 0
    skipped_in_epoch: int = 0
    last_fault: str = ""
    epochs: int = 0


@dataclass
class Origin:
    """The counts at which the schedules started: 0, unless they were reset."""

    epochs: int = 0
    applied: int = 0


@dataclass
class LossScale:
    """fp16's loss scale, by the rule of torch's `GradScaler`.

    That class cannot be used: the scale must be undone together with the batch weights, and on sharded gradients.
    """

    value: float = 2.0**16
    good_updates: int = 0
    GROWTH_INTERVAL = 2000

    def record_success(self) -> None:
        self.good_updates += 1
        if self.good_updates % self.GROWTH_INTERVAL == 0:
            self.value *= 2

    def back_off(self) -> bool:
        """Halves the scale after an overflow. False if it is already 1, and so cannot be the cause."""
        was_above_one = self.value > 1
        self.value, self.good_updates = max(1.0, self.value / 2), 0
        return was_above_one


class Optimization(FromParams):
    """Optimizes the trainable parameters whose names match `parameters`; by default, all of them.

    Gradients are scaled down to a `grad_norm_type`-norm of `grad_norm`, and then clamped to ±`grad_clipping`.
    """

    def __init__(
        self,
        model_parameters: ModelParameters,
        engine: Engine,
        lengths: Callable[[], dict[str, int]] = dict,
        parameters: Sequence[str] | None = None,
        optimizer: OptimizerArgument | None = None,
        learning_rate_scheduler: LearningRateArgument = None,
        momentum_scheduler: MomentumArgument = None,
        grad_norm: float | bool | None = None,
        grad_norm_type: float | str = 2.0,
        grad_clipping: float | None = None,
        gradient_noise: GradientNoise | None = None,
    ) -> None:
        # In AllenNLP's configs, a grad_norm of true asks only that the norm be reported, as it always is here.
        self._max_norm = None if isinstance(grad_norm, bool) else grad_norm
        self._norm_type = float(grad_norm_type)
        self._max_value = grad_clipping
        self._noise = gradient_noise
        self._engine = engine
        check_positive(grad_norm=self._max_norm, grad_norm_type=self._norm_type, grad_clipping=grad_clipping)

        chosen = [each for each in model_parameters if parameters is None or matches_any(parameters, each[0])]
        if not chosen:
            hint = suggest(parameters[0], dict(model_parameters), "trainable parameters", 10) if parameters else ""
            raise ConfigurationError(f"There is no trainable parameter to optimize. {hint}".strip())
        self.optimizer: torch.optim.Optimizer = built(optimizer or Lazy(Optimizer), model_parameters=chosen)
        owned = {id(parameter) for group in self.optimizer.param_groups for parameter in group["params"]}
        self.parameters = {name: parameter for name, parameter in chosen if id(parameter) in owned}
        self._configured = [_settings(group) for group in self.optimizer.param_groups]
        schedules: dict[str, Any] = {"learning_rate": learning_rate_scheduler, "momentum": momentum_scheduler}
        self._schedules = {name: each for name, each in schedules.items() if each}
        self._lengths = Lengths(**lengths()) if self._schedules else Lengths()
        self.loss_scale = LossScale() if engine.needs_loss_scale else None
        self.counts = Counts()
        self._build_schedulers(Origin())

    def _build_schedulers(self, origin: Origin) -> None:
        """Fits them to what is left of the run at `origin`."""
        self._origin = origin
        lengths = self._lengths.after(origin.epochs, origin.applied).as_arguments()
        self.schedulers: dict[str, Scheduler] = {
            name: built(each, optimizer=self.optimizer, **lengths) for name, each in self._schedules.items()
        }
        for scheduler in self.schedulers.values():
            scheduler.step_batch(1)

    def start(self) -> None:
        """Called when training starts or resumes, and so after the model is wrapped and any checkpoint is loaded."""
        for scheduler in self.schedulers.values():
            scheduler.start()

    @property
    def learning_rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups if group["params"]]

    def rescale(self, factor: float) -> None:
        if factor != 1 and (gradients := self._engine.gradients(self)):
            torch._foreach_mul_(gradients, factor)

    def gradient_norm(self) -> float:
        return self._engine.gradient_norm(self, self._norm_type)

    def apply(self, norm: float, seed: int) -> None:
        """Clips, adds noise, steps the optimizer, and has the schedules set the next update's values."""
        self._check_layouts()
        if self._max_norm is not None and norm > self._max_norm:
            self.rescale(self._max_norm / (norm + 1e-6))
        if self._max_value is not None:
            for gradient in self._engine.gradients(self):
                gradient.clamp_(-self._max_value, self._max_value)
        if self._noise is not None:
            self._engine.add_noise(self, self._noise.deviation(self.counts.applied - self._origin.applied), seed)
        self._engine.step(self)
        self.counts.applied += 1
        self.counts.applied_in_epoch += 1
        self.counts.skipped_in_a_row = 0
        for scheduler in self.schedulers.values():
            scheduler.step_batch(self.counts.applied - self._origin.applied + 1)

    def _check_layouts(self) -> None:
        if not isinstance(self.optimizer, Optimizer):
            return
        for group in self.optimizer.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and not self.optimizer.accepts(group, parameter.grad.is_sparse):
                    name = next((name for name, each in self.parameters.items() if each is parameter), "A parameter")
                    raise ConfigurationError(
                        f"{name} has a {'sparse' if parameter.grad.is_sparse else 'dense'} gradient, "
                        "which its optimizer cannot take.\n"
                        "dense_sparse_adam takes both kinds, and so do sgd and adagrad without weight_decay."
                    )

    def skip(self, fault: str, most_in_a_row: int) -> None:
        self.counts.skipped += 1
        self.counts.skipped_in_a_row += 1
        self.counts.skipped_in_epoch += 1
        self.counts.last_fault = fault
        if self.counts.skipped_in_a_row >= most_in_a_row:
            raise self._diverged(f"{most_in_a_row} updates in a row were")

    def end_epoch(self) -> None:
        if self.counts.skipped_in_epoch and not self.counts.applied_in_epoch:
            raise self._diverged("Every update of the epoch was")
        self.counts.applied_in_epoch = self.counts.skipped_in_epoch = 0

    def next_epoch(self) -> None:
        """Called after each whole epoch."""
        self.counts.epochs += 1
        for scheduler in self.schedulers.values():
            scheduler.step_epoch()

    def _diverged(self, which: str) -> TrainingDiverged:
        return TrainingDiverged(
            f"{which} skipped, the last because {self.counts.last_fault}.\n"
            "Try a lower learning rate or grad_norm, and look for a division by zero or a log of zero."
        )

    def after_validation(self, score: float | None, has_trained: bool) -> None:
        for scheduler in self.schedulers.values():
            if has_trained or scheduler.watches_metric:
                scheduler.step(score)

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimizer": self._engine.optimizer_state(self),
            "schedulers": {name: scheduler.state_dict() for name, scheduler in self.schedulers.items()},
            "origin": asdict(self._origin),
            "counts": asdict(self.counts),
            "loss_scale": self.loss_scale and asdict(self.loss_scale),
        }

    def load_state_dict(self, state: dict[str, Any], reset: Collection[str] = ()) -> None:
        """A reset optimizer starts afresh at the schedules' position. Reset schedules span what is left of the run."""
        self.counts = Counts(**state["counts"])
        if self.loss_scale and state["loss_scale"]:
            self.loss_scale = LossScale(**state["loss_scale"])
        if "schedules" in reset:
            if "optimizer" not in reset:
                self._engine.load_optimizer_state(self, state["optimizer"])
            self._restart_schedulers(Origin(self.counts.epochs, self.counts.applied))
            return
        if (origin := Origin(**state["origin"])) != self._origin:
            self._restart_schedulers(origin)
        if "optimizer" not in reset:
            self._engine.load_optimizer_state(self, state["optimizer"])
        if self.schedulers.keys() != state["schedulers"].keys():
            raise ConfigurationError("A schedule was added or removed since the checkpoint. Add --reset schedules.")
        for name, scheduler in self.schedulers.items():
            scheduler.load_state_dict(state["schedulers"][name])

    def _restart_schedulers(self, origin: Origin) -> None:
        for group, configured in zip(self.optimizer.param_groups, self._configured, strict=True):
            for key in _settings(group):
                del group[key]
            group.update(configured)
        self._build_schedulers(origin)


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key != "params"}
