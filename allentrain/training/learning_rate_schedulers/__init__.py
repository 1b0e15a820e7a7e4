"""Schedules for an optimizer's learning rate."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.training.learning_rate_schedulers.combined import CombinedLearningRateScheduler
    from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import (
        LearningRateScheduler,
        PerUpdateScheduler,
    )
    from allentrain.training.learning_rate_schedulers.per_update import (
        ConstantLearningRateScheduler,
        ConstantWithWarmupLearningRateScheduler,
        CosineHardRestartsWithWarmupLearningRateScheduler,
        CosineWithWarmupLearningRateScheduler,
        LinearWithWarmup,
        NoamLR,
        PolynomialDecay,
    )
    from allentrain.training.learning_rate_schedulers.per_validation import (
        CosineWithRestarts,
        ExponentialLearningRateScheduler,
        MultiStepLearningRateScheduler,
        ReduceOnPlateauLearningRateScheduler,
        StepLearningRateScheduler,
    )
    from allentrain.training.learning_rate_schedulers.slanted_triangular import SlantedTriangular
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "CombinedLearningRateScheduler",
    "ConstantLearningRateScheduler",
    "ConstantWithWarmupLearningRateScheduler",
    "CosineHardRestartsWithWarmupLearningRateScheduler",
    "CosineWithRestarts",
    "CosineWithWarmupLearningRateScheduler",
    "ExponentialLearningRateScheduler",
    "LearningRateScheduler",
    "LinearWithWarmup",
    "MultiStepLearningRateScheduler",
    "NoamLR",
    "PerUpdateScheduler",
    "PolynomialDecay",
    "ReduceOnPlateauLearningRateScheduler",
    "SlantedTriangular",
    "StepLearningRateScheduler",
]
