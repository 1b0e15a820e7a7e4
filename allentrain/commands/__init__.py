"""The command line. Each command imports what it needs only when it runs, so that `--help` answers at once."""

from allentrain.commands import across_runs, before_a_run, data, evaluate, migrate, predict, train
from allentrain.commands.cli import main, run
from allentrain.commands.subcommand import Subcommand

__all__ = [
    "Subcommand",
    "across_runs",
    "before_a_run",
    "data",
    "evaluate",
    "main",
    "migrate",
    "predict",
    "run",
    "train",
]
