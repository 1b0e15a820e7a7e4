"""A config becomes a run directory."""

from allentrain.experiments.archives import evaluate_archive, reader_for
from allentrain.experiments.experiment import Experiment
from allentrain.experiments.heads import with_only_head
from allentrain.experiments.inspection import build_vocab, count_instances
from allentrain.experiments.train import train_model, train_model_from_file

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
