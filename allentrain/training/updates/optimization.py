"""A set of parameters, and everything that turns their gradients into an update."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import torch

from allentrain import distributed
from allentrain.common import FromParams, Lazy, Supplies
from allentrain.common.checks import AllentrainError, ConfigurationError, check_positive
from allentrain.common.config.lazy import built
from allentrain.common.util import matches_any
from allentrain.training.engines import Engine
from allentrain.training.learning_rate_schedulers import LearningRateScheduler
from allentrain.training.momentum_schedulers import MomentumScheduler
from allentrain.training.optimizers import ModelParameters, Optimizer
from allentrain.training.optimizers.parameter_groups import Selection
from allentrain.training.updates.base_scheduler import SUPPLIED, Lengths, Scheduler
from allentrain.training.updates.freezing import check_regexes
from allentrain.training.updates.gradient_layouts import check_takes_gradients, seems_to_take_gradients
from allentrain.training.updates.layer_decay import decay_rates_by_layer
from allentrain.training.updates.scheduler_group import SchedulerGroup

OptimizerArgument = Annotated[Lazy[Optimizer], Supplies("model_parameters")] | torch.optim.Optimizer
LearningRateArgument = Annotated[Lazy[LearningRateScheduler], Supplies(*SUPPLIED)] | Scheduler | None
MomentumArgument = Annotated[Lazy[MomentumScheduler], Supplies(*SUPPLIED)] | Scheduler | None


class TrainingDiverged(AllentrainError):
    """Too many updates were skipped for a loss or a gradient that was not finite."""


@dataclass
class GradientNoise(FromParams):
    """Gaussian noise of variance eta / (1 + updates) ** gamma (Neelakantan et al. 2015), added after clipping.

    Args:
        eta: The noise's variance at the first update.
        gamma: How quickly the variance falls. With 0, it stays the same.
    """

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
        self.value = max(1.0, self.value / 2)
        self.good_updates = 0
        return was_above_one


class Optimization(FromParams):
    """One of a trainer's `optimizers`: a set of parameters, with its optimizer, schedules and clipping.

    A key that is left out has the value that the trainer has for it.

    Args:
        parameters: Regexes of the names of the parameters to optimize. Without it, all that are not frozen.
        optimizer: Turns these parameters' gradients into updates.
        learning_rate_scheduler: Changes the learning rate. It counts this optimizer's updates alone.
        momentum_scheduler: Changes the optimizer's momentum during the run.
        grad_norm: Scale these parameters' gradient down whenever its norm is above this. true and false limit nothing.
        grad_norm_type: The p of the p-norm that is reported and that `grad_norm` limits, or "inf".
        grad_clipping: Clamp each value of the gradient to plus or minus this, after `grad_norm`.
        gradient_noise: Adds Gaussian noise to the gradient, less with each update.
        layer_lr_decay: Each layer of a pretrained transformer learns at this share of the rate of the layer above.
        scale_lr_by_world_size: Multiply the learning rates by the number of processes.
    """

    def __init__(
        self,
        model_parameters: ModelParameters,
        engine: Engine,
        lengths: Callable[[], Lengths] = Lengths,
        parameters: Sequence[str] | None = None,
        optimizer: OptimizerArgument | None = None,
        learning_rate_scheduler: LearningRateArgument = None,
        momentum_scheduler: MomentumArgument = None,
        grad_norm: float | bool | None = None,
        grad_norm_type: float | str = 2.0,
        grad_clipping: float | None = None,
        gradient_noise: GradientNoise | None = None,
        layer_lr_decay: float | None = None,
        scale_lr_by_world_size: bool = False,
    ) -> None:
        # In AllenNLP's configs, a grad_norm of true asks only that the norm be reported, as it always is here.
        self._max_norm = None if isinstance(grad_norm, bool) else grad_norm
        self._norm_type = _as_norm_type(grad_norm_type)
        self._max_value = grad_clipping
        self._noise = gradient_noise
        self._engine = engine
        check_positive(grad_norm=self._max_norm, grad_norm_type=self._norm_type, grad_clipping=grad_clipping)

        in_model = dict(engine.model.named_parameters())
        chosen = _choose(model_parameters, parameters, in_model)
        self.optimizer: torch.optim.Optimizer = built(
            optimizer or Lazy(Optimizer), model_parameters=Selection(chosen, among=in_model)
        )
        owned = {parameter for group in self.optimizer.param_groups for parameter in group["params"]}
        self.parameters = {name: parameter for name, parameter in in_model.items() if parameter in owned}
        if len(self.parameters) < len(owned):
            raise ConfigurationError(
                "The optimizer has a parameter that is not the model's, and so would not be saved. Add it to the model."
            )
        if layer_lr_decay is not None:
            decay_rates_by_layer(self.optimizer, engine.model, layer_lr_decay)
        self._rate_scale = distributed.world_size() if scale_lr_by_world_size else 1
        self._scale_rates(self._rate_scale)
        given: dict[str, Any] = {
            "learning_rate_scheduler": learning_rate_scheduler,
            "momentum_scheduler": momentum_scheduler,
        }
        wanted = {name: scheduler for name, scheduler in given.items() if scheduler is not None}
        # Working out the lengths may take a pass over the data for each epoch, so it is done only for a scheduler.
        self.schedules = SchedulerGroup(self.optimizer, self.parameters, wanted, lengths() if wanted else Lengths())
        self.loss_scale = LossScale() if engine.needs_loss_scale else None
        self.counts = Counts()

    def _scale_rates(self, factor: float) -> None:
        if factor == 1:  # An optimizer that chooses its own rate has None for it.
            return
        for group in self.optimizer.param_groups:
            group["lr"] *= factor

    def start(self) -> None:
        """Called when training starts or resumes, and so after the model is wrapped and any checkpoint is loaded."""
        self.schedules.freeze()

    @property
    def learning_rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups if group["params"]]

    def rescale(self, factor: float) -> None:
        if factor != 1 and (gradients := self._engine.gradients(self)):
            torch._foreach_mul_(gradients, factor)

    def gradient_norm(self) -> float:
        return self._engine.gradient_norm(self, self._norm_type)

    def limit_norm(self, norm: float) -> float:
        """Takes the gradients' norm, and gives it back."""
        if self._max_norm is not None and norm > self._max_norm:
            self.rescale(self._max_norm / (norm + 1e-6))
        return norm

    def limit_values(self) -> None:
        if self._max_value is not None:
            for gradient in self._engine.gradients(self):
                gradient.clamp_(-self._max_value, self._max_value)

    def apply(self, norm: float, seed: int) -> list[float]:
        """Clips, adds noise, moves the schedules on, and steps the optimizer. Gives the learning rates that it used."""
        self.check_takes_gradients()
        self.limit_norm(norm)
        self.limit_values()
        if self._noise is not None:
            self._engine.add_noise(self, self._noise.deviation(self.counts.applied), seed)
        self.schedules.before_update()
        self._engine.step(self)
        self.counts.applied += 1
        self.counts.applied_in_epoch += 1
        self.counts.skipped_in_a_row = 0
        return self.learning_rates

    def seems_to_take_gradients(self) -> bool:
        return seems_to_take_gradients(self.optimizer, self._engine.model)

    def check_takes_gradients(self) -> None:
        check_takes_gradients(self.optimizer, self.parameters)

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
        self.schedules.after_epoch()

    def _diverged(self, which: str) -> TrainingDiverged:
        return TrainingDiverged(
            f"{which} skipped, the last because {self.counts.last_fault}.\n"
            "Try a lower learning rate or clipping by grad_norm, and look for a division by zero or a log of zero."
        )

    def after_validation(self, score: float | None, has_trained: bool) -> None:
        self.schedules.after_validation(score, has_trained)

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimizer": self._engine.optimizer_state(self),
            "schedules": self.schedules.state_dict(),
            "counts": asdict(self.counts),
            "rate_scale": self._rate_scale,
            "loss_scale": self.loss_scale and asdict(self.loss_scale),
        }

    def load_state_dict(self, state: dict[str, Any], reset: Collection[str] = ()) -> None:
        """A reset optimizer starts afresh at the schedules' position. Reset schedules span what is left of the run."""
        self.counts = Counts(**state["counts"])
        if self.loss_scale and state["loss_scale"] and "loss_scale" not in reset:
            self.loss_scale = LossScale(**state["loss_scale"])
        if "optimizer" not in reset:
            self._engine.load_optimizer_state(self, state["optimizer"])
            self._scale_rates(self._rate_scale / state["rate_scale"])
        self.schedules.load_state_dict(state["schedules"], reset="schedules" in reset)


def _choose(trainable: ModelParameters, regexes: Sequence[str] | None, all_names: Collection[str]) -> ModelParameters:
    chosen = list(trainable)
    if regexes is not None:
        check_regexes(regexes, all_names, "parameters")
        chosen = [(name, parameter) for name, parameter in chosen if matches_any(regexes, name)]
    if not chosen:
        raise ConfigurationError("There is nothing to optimize: every parameter is frozen, or there are none.")
    return chosen


def _as_norm_type(value: float | str) -> float:
    if isinstance(value, str) and value != "inf":
        raise ConfigurationError(f'grad_norm_type must be a number or "inf", not {value!r}.')
    return float(value)
