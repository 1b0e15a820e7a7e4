"""A config becomes a run directory."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.experiments.experiment import Experiment
    from allentrain.experiments.inspection import build_vocab, count_instances
    from allentrain.experiments.scoring.evaluation import evaluate_archive, reader_for
    from allentrain.experiments.scoring.one_head import with_only_head
    from allentrain.experiments.train import train_model, train_model_from_file
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "Experiment",
    "build_vocab",
    "count_instances",
    "evaluate_archive",
    "reader_for",
    "train_model",
    "train_model_from_file",
    "with_only_head",
]
