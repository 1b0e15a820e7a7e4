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
    """Rises in a straight line to the optimizer's rate, and falls back over the rest of the run, as in ULMFiT.

    For `gradual_unfreezing` and `discriminative_fine_tuning`, the optimizer's `parameter_groups` must list the model's
    layers, from the bottom up.

    Args:
        num_epochs: The epochs that the schedule is fitted to. The trainer supplies its own number.
        num_steps_per_epoch: The updates in one epoch. The trainer supplies it, if the data loader has a length. One
            from the config is taken as a guess, which the real count replaces after the first epoch.
        cut_frac: The fraction of the updates over which the rate rises.
        ratio: The peak rate is this many times that at the start and the end.
        gradual_unfreezing: The first epoch trains the top layer alone, and each epoch adds the next one down. An epoch
            with frozen layers has a rise and fall to itself.
        discriminative_fine_tuning: Gives each layer a lower rate than the one above it, by `decay_factor`.
        decay_factor: With `discriminative_fine_tuning`, each layer has this many times the rate of the one above.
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
        self.cut_frac = cut_frac
        self.ratio = ratio
        lengths = lengths or Lengths()
        self.total_steps = lengths.total(num_epochs, num_steps_per_epoch)
        is_guess = num_steps_per_epoch != lengths.num_steps_per_epoch
        self._guessed_epochs = num_epochs if is_guess else None
        self.steps_per_epoch = known("num_steps_per_epoch", num_steps_per_epoch) if gradual_unfreezing else 0
        self.epochs = 0
        self.epoch_start = 0  # The updates before this epoch.
        self.triangle_start = 0  # The updates before this rise and fall.
        layers = [index for index, group in enumerate(optimizer.param_groups) if group["params"]]
        if (gradual_unfreezing or discriminative_fine_tuning) and len(layers) < 2:
            raise ConfigurationError(
                "gradual_unfreezing and discriminative_fine_tuning need the optimizer's parameter_groups to list "
                "the model's layers, from the bottom up."
            )
        if discriminative_fine_tuning:
            for depth, index in enumerate(reversed(layers)):
                self.base_values[index] *= decay_factor**depth
        self._lower_layers = layers[:-1] if gradual_unfreezing else []

    def value(self, base: float) -> float:
        length = max(1, self._triangle_length())
        done = min(self.update - self.triangle_start, length)
        peak = int(length * self.cut_frac)
        height = done / peak if done < peak else (length - done) / (length - peak)
        return base * (1 + height * (self.ratio - 1)) / self.ratio

    def _triangle_length(self) -> int:
        """In updates: this epoch if it has frozen layers, and otherwise the rest of the run."""
        per_epoch = self.steps_per_epoch
        total = self.total_steps
        if self._guessed_epochs and self.epochs:
            per_epoch = self.epoch_start // self.epochs
            total = per_epoch * self._guessed_epochs
        return per_epoch if self.frozen_groups() else total - self.triangle_start

    def frozen_groups(self) -> list[int]:
        still_frozen = max(0, len(self._lower_layers) - self.epochs)
        return self._lower_layers[:still_frozen]

    def step_epoch(self) -> None:
        self.epoch_start = self.updates
        if self.frozen_groups():
            self.triangle_start = self.updates
        self.epochs += 1
