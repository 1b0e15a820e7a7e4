"""The command line. Each command imports what it needs only when it runs, so that `--help` answers at once."""

from allentrain.commands.cli import main, run
from allentrain.commands.subcommand import Subcommand

__all__ = ["Subcommand", "main", "run"]
