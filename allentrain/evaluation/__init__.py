"""The one evaluation loop, for the trainer and the command alike."""

from allentrain.evaluation.evaluator import Evaluator, SimpleEvaluator
from allentrain.evaluation.loop import EvaluationAborted, Metrics, evaluate, plain_numbers, run_evaluation
from allentrain.evaluation.loss import Loss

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
