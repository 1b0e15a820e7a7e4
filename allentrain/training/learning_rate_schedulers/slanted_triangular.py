"""The schedule of ULMFiT (Howard and Ruder 2018), with its two ways of sparing the lower layers."""

from torch.optim import Optimizer

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import (
    LearningRateScheduler,
    PerUpdateScheduler,
)
from allentrain.training.scheduler import Lengths, known


@LearningRateScheduler.register("slanted_triangular")
class SlantedTriangular(PerUpdateScheduler):
    """Rises from 1 / `ratio` of the rate for `cut_frac` of the updates, and falls back over the rest.

    The optimizer's parameter groups are the layers, from the bottom up. With `discriminative_fine_tuning` each has
    `decay_factor` times the rate of the one above. With `gradual_unfreezing` the first epoch trains the top one alone
    and each epoch adds one; an epoch with frozen layers has a triangle to itself.
    """

    position = ("updates", "epochs", "triangle_start")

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
        self.total_steps = (lengths or Lengths()).total(num_epochs, num_steps_per_epoch)
        self.steps_per_epoch = known("num_steps_per_epoch", num_steps_per_epoch) if gradual_unfreezing else 0
        self.epochs = self.triangle_start = 0
        layers = [index for index, group in enumerate(optimizer.param_groups) if group["params"]]
        if (gradual_unfreezing or discriminative_fine_tuning) and len(layers) < 2:
            raise ConfigurationError(
                "gradual_unfreezing and discriminative_fine_tuning need the optimizer's parameter_groups to list "
                "the model's layers, from the bottom up."
            )
        for depth, index in enumerate(reversed(layers) if discriminative_fine_tuning else ()):
            self.base_values[index] *= decay_factor**depth
        # From the top down. What is frozen already, by the option requires_grad, stays so.
        self._lower_layers = [
            [parameter for parameter in optimizer.param_groups[index]["params"] if parameter.requires_grad]
            for index in (reversed(layers[:-1]) if gradual_unfreezing else ())
        ]

    def value(self, base: float) -> float:
        has_frozen_layers = self.epochs < len(self._lower_layers)
        length = max(1, self.steps_per_epoch if has_frozen_layers else self.total_steps - self.triangle_start)
        done, cut = min(self.update - self.triangle_start, length), int(length * self.cut_frac)
        height = done / cut if done < cut else (length - done) / (length - cut)
        return base * (1 + height * (self.ratio - 1)) / self.ratio

    def start(self) -> None:
        for depth, layer in enumerate(self._lower_layers):
            for parameter in layer:
                parameter.requires_grad_(depth < self.epochs)

    def step_epoch(self) -> None:
        self.epochs += 1
        if self.epochs <= len(self._lower_layers):
            self.triangle_start = self.update - 1
            self.set_values(self.get_values())
            self.start()
