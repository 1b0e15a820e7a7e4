"""The base class of learning-rate and momentum schedules, and the lengths that they are fitted to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch

from allentrain.common.checks import ConfigurationError, check_positive


@dataclass(frozen=True)
class Lengths:
    """How long a schedule has to run, as far as the trainer can tell. A step is one update of its optimizer.

    Args:
        num_epochs: The epochs that the run will start. The trainer works it out.
        num_steps_per_epoch: The updates in the first epoch. The trainer works it out.
        num_training_steps: The updates in the whole run. The trainer works it out.
    """

    num_epochs: int | None = None
    num_steps_per_epoch: int | None = None
    num_training_steps: int | None = None

    @classmethod
    def of_run(
        cls, num_epochs: int | None, max_steps: int | None, steps_in_epoch: Callable[[int], int | None]
    ) -> "Lengths":
        """Whatever can be worked out for a run that ends at the first of its two limits."""
        if num_epochs == 0:  # A schedule is built even if it will never run.
            num_epochs = 1
        first_epochs_steps = steps_in_epoch(0) or None
        if first_epochs_steps is None or not (num_epochs or max_steps):
            return cls(num_epochs, first_epochs_steps, max_steps)
        epochs = 0
        steps = 0
        while epochs != num_epochs and steps < (max_steps or math.inf):
            steps += steps_in_epoch(epochs) or first_epochs_steps
            epochs += 1
        return cls(epochs, first_epochs_steps, min(steps, max_steps or steps))

    def scaled(self, updates_per_step: float) -> "Lengths":
        """For an optimizer that steps more or less often than the trainer."""
        per_epoch = self.num_steps_per_epoch and math.ceil(self.num_steps_per_epoch * updates_per_step)
        total = self.num_training_steps and math.ceil(self.num_training_steps * updates_per_step)
        return Lengths(self.num_epochs, per_epoch, total)

    def as_arguments(self) -> dict[str, Any]:
        """What a schedule's constructor may ask for by name."""
        return {"lengths": self} | {name: value for name, value in vars(self).items() if value is not None}

    def after(self, epochs: int, steps: int) -> "Lengths":
        """What is left by then."""
        epochs_left = self.num_epochs and max(1, self.num_epochs - epochs)
        steps_left = self.num_training_steps and max(1, self.num_training_steps - steps)
        return Lengths(epochs_left, self.num_steps_per_epoch, steps_left)

    def total(self, num_epochs: int | None, num_steps_per_epoch: int | None) -> int:
        """The steps of a schedule with these two arguments.

        Where they are the trainer's own, its total is more exact: epochs may differ, or `max_steps` end one early.
        """
        check_positive(num_epochs=num_epochs, num_steps_per_epoch=num_steps_per_epoch)
        if (num_epochs, num_steps_per_epoch) == (self.num_epochs, self.num_steps_per_epoch) and self.num_training_steps:
            return self.num_training_steps
        return known("num_epochs", num_epochs) * known("num_steps_per_epoch", num_steps_per_epoch)


SUPPLIED = ("optimizer", "lengths", *(field.name for field in fields(Lengths)))


def known(name: str, length: int | None) -> int:
    if length is None:
        raise ConfigurationError(
            f"{name} cannot be worked out, as the data loader has no length or only time limits the run.\n"
            f"Give the schedule {name}, or give the trainer max_steps."
        )
    check_positive(**{name: length})
    return length


def in_proportion(values: Sequence[float], old_bases: Sequence[float], bases: Sequence[float]) -> list[float]:
    """Saved values, for an optimizer that may since have been reset to other rates."""
    if len(bases) != len(old_bases):
        raise ConfigurationError("The optimizer's parameter groups have changed. Add --reset optimizer schedules.")
    return [value * (new / old) if old else value for value, old, new in zip(values, old_bases, bases, strict=True)]


class Scheduler:
    """Sets one field of each parameter group. A subclass gives `get_values`, which is asked after each validation.

    `last_epoch` is the index of the last validation, and so -1 before the first.
    """

    watches_metric = False
    """Whether it needs validation scores, including one from before the first step as a baseline."""

    warmup_steps = 0
    """The updates that it takes to reach its full value."""

    def __init__(self, optimizer: torch.optim.Optimizer, param_group_field: str, last_epoch: int = -1) -> None:
        self.optimizer = optimizer
        self.param_group_field = param_group_field
        self.last_epoch = last_epoch
        self.metric: float | None = None
        self.base_values: list[float] = [
            group.setdefault(f"initial_{param_group_field}", value)
            for group, value in zip(optimizer.param_groups, self.current_values(), strict=True)
        ]

    def get_values(self) -> Sequence[float]:
        """One value for each parameter group."""
        raise NotImplementedError

    def current_values(self) -> list[float]:
        return [group[self.param_group_field] for group in self.optimizer.param_groups]

    def set_values(self, values: Sequence[float]) -> None:
        for group, value in zip(self.optimizer.param_groups, values, strict=True):
            group[self.param_group_field] = float(value)

    def frozen_groups(self) -> Sequence[int]:
        """The indices of the parameter groups that are not to train in this epoch."""
        return ()

    def step(self, metric: float | None = None) -> None:
        """Called after each validation with its score, of which higher is better; with no data for it, with none."""
        self.last_epoch += 1
        self.metric = metric
        self.set_values(self.get_values())

    def step_batch(self, batch_num_total: int | None = None) -> None:
        """Called just before each applied update with its number, from 1."""

    def step_epoch(self) -> None:
        """Called after each whole epoch."""

    def state_dict(self) -> dict[str, Any]:
        """The attributes, so that a subclass resumes with no code of its own. Lengths are left to the config."""
        attributes = {name: value for name, value in vars(self).items() if name not in SUPPLIED and not callable(value)}
        return attributes | {"current_values": self.current_values()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        attributes = dict(state_dict)
        values = attributes.pop("current_values")
        bases = attributes.pop("base_values")
        for name, value in attributes.items():
            setattr(self, name, value)
        self.set_values(in_proportion(values, bases, self.base_values))


class Curve(Scheduler):
    """A schedule whose values follow from the attributes named in `position`.

    Nothing else is saved, so a resumed run follows its new length and its new rate.
    """

    position: tuple[str, ...] = ("last_epoch",)

    def value(self, base: float) -> float:
        """The value now, for a group that was configured with `base`."""
        raise NotImplementedError

    def get_values(self) -> list[float]:
        return [self.value(base) for base in self.base_values]

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.position}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, value in state_dict.items():
            setattr(self, name, value)
        self.set_values(self.get_values())
