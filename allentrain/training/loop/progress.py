"""How far training has come, and how far it is to go."""

from dataclasses import asdict, dataclass
from typing import Any

from allentrain.common.checks import ConfigurationError, check_positive

DEFAULT_NUM_EPOCHS = 20


def check_not_negative(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and value < 0:
            raise ConfigurationError(f"{name} cannot be negative, as {value} is.")


@dataclass
class Progress:
    """Only the loop writes this. It is the same on every process, and counts what all of them have done."""

    seed: int
    """All of training's randomness is a function of this and the position, so no generator's state is saved."""
    data_seed: int
    """The seed of this epoch's order of batches."""
    epoch: int = 0
    step: int = 0
    """The number of `train_step`s so far, however many updates each made."""
    instances: int = 0
    epoch_steps: int = 0
    """The batch groups taken in this epoch, skipped ones too."""
    epoch_batches: int = 0
    epoch_is_open: bool = False
    """Whether the epoch has started and has not yet been reported."""
    seconds: float = 0.0
    validated_step: int = -1
    saved_step: int = 0
    saved_seconds: float = 0.0

    @classmethod
    def starting(cls, seed: int) -> "Progress":
        return cls(seed, data_seed=seed)

    def reseed(self, seed: int) -> None:
        """An epoch that is under way keeps its order, so that it still has every instance once."""
        self.seed = seed
        if not self.epoch_steps:
            self.data_seed = seed

    def advance(self, batches: int, instances: int, trained: bool) -> None:
        if trained:
            self.step += 1
            self.instances += instances
        self.epoch_steps += 1
        self.epoch_batches += batches

    def epochs_done(self, epoch_is_over: bool) -> int:
        return self.epoch + 1 if epoch_is_over else self.epoch

    def mark_saved(self) -> None:
        self.saved_step = self.step
        self.saved_seconds = self.seconds

    def next_epoch(self) -> None:
        self.epoch += 1
        self.data_seed = self.seed
        self.epoch_steps = self.epoch_batches = 0

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)


@dataclass
class Limits:
    """Training ends at the first maximum. Patience can end it sooner, but not before both minimums."""

    num_epochs: int | None = None
    max_steps: int | None = None
    max_seconds: float | None = None
    min_epochs: int = 0
    min_steps: int = 0
    is_for_debugging: bool = False
    """Whether the run was cut short on purpose, so that its schedules need not fit it."""

    def __post_init__(self) -> None:
        check_positive(max_steps=self.max_steps, max_seconds=self.max_seconds)
        check_not_negative(num_epochs=self.num_epochs, min_epochs=self.min_epochs, min_steps=self.min_steps)
        if self.num_epochs is None and self.max_steps is None and self.max_seconds is None:
            self.num_epochs = DEFAULT_NUM_EPOCHS

    def reached(self, progress: Progress, epochs_done: int) -> bool:
        return (
            (self.num_epochs is not None and epochs_done >= self.num_epochs)
            or (self.max_steps is not None and progress.step >= self.max_steps)
            or (self.max_seconds is not None and progress.seconds >= self.max_seconds)
        )

    def allow_early_stop(self, progress: Progress, epochs_done: int) -> bool:
        return epochs_done >= self.min_epochs and progress.step >= self.min_steps
