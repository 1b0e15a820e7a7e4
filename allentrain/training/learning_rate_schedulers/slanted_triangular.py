"""The schedule of ULMFiT (Howard and Ruder 2018), with its two ways of sparing the lower layers."""

from torch.optim import Optimizer

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import (
    LearningRateScheduler,
    PerUpdateScheduler,
)
from allentrain.training.updates.base_scheduler import Lengths, known


@LearningRateScheduler.register("slanted_triangular")
class SlantedTriangular(PerUpdateScheduler):
    """Rises from 1 / `ratio` of the rate for `cut_frac` of the updates, and falls back over the rest.

    The optimizer's parameter groups are the layers, from the bottom up. With `discriminative_fine_tuning` each has
    `decay_factor` times the rate of the one above. With `gradual_unfreezing` the first epoch trains the top one alone
    and each epoch adds one; an epoch with frozen layers has a triangle to itself.

    A `num_steps_per_epoch` from the config is taken as a guess, which the real count replaces after the first epoch.
    """

    position = ("updates", "epochs", "epoch_start", "triangle_start")

    def __init__(
        self,
        optimizer: Optimizer,
        num_epochs: int | None = None,
        num_steps_per_epoch: int | None = None,
        cut_frac: float = 0.1,
        ratio: float = 32,
        last_epoch: int = -1,
        gradual_unfreezing: bool = False,
        discriminative_fine_tuning: bool = False,
        decay_factor: float = 0.38,
        lengths: Lengths | None = None,
    ) -> None:
        check_positive(ratio=ratio, decay_factor=decay_factor)
        if not 0 <= cut_frac < 1:
            raise ConfigurationError(f"cut_frac must be at least 0 and below 1, not {cut_frac}.")
        super().__init__(optimizer, last_epoch)
        self.cut_frac, self.ratio = cut_frac, ratio
        lengths = lengths or Lengths()
        self.total_steps = lengths.total(num_epochs, num_steps_per_epoch)
        self._guessed_epochs = num_epochs if num_steps_per_epoch != lengths.num_steps_per_epoch else None
        self.steps_per_epoch = known("num_steps_per_epoch", num_steps_per_epoch) if gradual_unfreezing else 0
        self.epochs = self.epoch_start = self.triangle_start = 0
        layers = [index for index, group in enumerate(optimizer.param_groups) if group["params"]]
        if (gradual_unfreezing or discriminative_fine_tuning) and len(layers) < 2:
            raise ConfigurationError(
                "gradual_unfreezing and discriminative_fine_tuning need the optimizer's parameter_groups to list "
                "the model's layers, from the bottom up."
            )
        for depth, index in enumerate(reversed(layers) if discriminative_fine_tuning else ()):
            self.base_values[index] *= decay_factor**depth
        self._lower_layers = layers[:-1] if gradual_unfreezing else []

    def value(self, base: float) -> float:
        per_epoch, total = self.steps_per_epoch, self.total_steps
        if self._guessed_epochs and self.epochs:
            per_epoch = self.epoch_start // self.epochs
            total = per_epoch * self._guessed_epochs
        length = max(1, per_epoch if self.frozen_groups() else total - self.triangle_start)
        done, cut = min(self.update - self.triangle_start, length), int(length * self.cut_frac)
        height = done / cut if done < cut else (length - done) / (length - cut)
        return base * (1 + height * (self.ratio - 1)) / self.ratio

    def frozen_groups(self) -> list[int]:
        return self._lower_layers[: max(0, len(self._lower_layers) - self.epochs)]

    def step_epoch(self) -> None:
        self.epoch_start = self.updates
        if self.frozen_groups():
            self.triangle_start = self.updates
        self.epochs += 1
