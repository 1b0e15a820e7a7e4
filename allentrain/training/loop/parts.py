"""What the loop is made of."""

from dataclasses import dataclass

from allentrain.training.callbacks import Callbacks
from allentrain.training.checkpoints.checkpointer import Checkpointer
from allentrain.training.engines import Engine
from allentrain.training.loop.progress import Limits, Progress
from allentrain.training.moving_average import MovingAverage
from allentrain.training.updates.optimization import Optimization
from allentrain.training.validation.validator import Validator


@dataclass(frozen=True, kw_only=True)
class LoopParts:
    """All that a `TrainingLoop` needs, ready-made. The model is the engine's."""

    engine: Engine
    limits: Limits
    progress: Progress
    optimizations: dict[str, Optimization]
    validator: Validator
    callbacks: Callbacks
    moving_average: MovingAverage | None
    checkpointer: Checkpointer | None
    max_skipped_updates: int
    end_epoch_with_first_rank: bool
    write_best_weights: bool
