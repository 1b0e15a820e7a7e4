"""The one evaluation loop, for the trainer and the command alike."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.evaluation.evaluator import Evaluator, SimpleEvaluator
    from allentrain.evaluation.loop import EvaluationAborted, Metrics, evaluate, plain_numbers, run_evaluation
    from allentrain.evaluation.loss import Loss
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "EvaluationAborted",
    "Evaluator",
    "Loss",
    "Metrics",
    "SimpleEvaluator",
    "evaluate",
    "plain_numbers",
    "run_evaluation",
]
