"""`allentrain migrate`."""

import argparse
import sys
from typing import override

from allentrain.commands.subcommand import Subcommand, guard_files


@Subcommand.register("migrate")
class Migrate(Subcommand):
    """Port an AllenNLP project's code in place, and list what is left to do by hand.

    The exit status is 1 if anything is left.
    """

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("path", metavar="PATH", help="the project's folder, or one file")
        parser.add_argument("--diff", action="store_true", help="show the changes, and make none")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.migration import plan_migration

        migration = plan_migration(args.path)
        guard_files([change.file for change in migration.changes] + [finding.file for finding in migration.findings])
        if not args.diff:
            migration.apply()
        for change in migration.changes:
            print(change.diff() if args.diff else f"Ported {change.file}")
        for finding in migration.findings:
            print(finding)
        if migration.findings:
            sys.exit(1)
