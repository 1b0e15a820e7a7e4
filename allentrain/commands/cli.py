"""Parses the command line, runs one subcommand, and words its failure."""

import argparse
import os
import signal
import sys
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from allentrain import __version__
from allentrain.commands.subcommand import Subcommand, guard_files
from allentrain.common.checks import AllentrainError
from allentrain.common.config.credentials import redact, remember
from allentrain.common.config.registrable import modules_with_components
from allentrain.common.file_utils import one_version_of_each_url
from allentrain.common.plugins import import_plugins
from allentrain.common.runtime.logging import FILE_FRIENDLY_VARIABLE, log_to_stderr
from allentrain.common.runtime.process import open_closed_streams, tune_process

_CLOSED_PIPE_STATUS = 141  # As a shell reports SIGPIPE, which Windows does not have.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redact(message))  # It may quote an argument.


def main(prog: str | None = None, argv: Sequence[str] | None = None) -> None:
    """Runs a command in this process. A user's mistake exits with status 2, and no traceback."""
    argv = list(sys.argv[1:] if argv is None else argv)
    remember(argv)
    try:
        args = _parse(prog, argv)
        if getattr(args, "file_friendly_logging", False):
            os.environ[FILE_FRIENDLY_VARIABLE] = "1"
        guard_files(_sources_of_components())
        with one_version_of_each_url():
            args.func(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_CLOSED_PIPE_STATUS)
    except (AllentrainError, OSError) as error:
        print("error:", textwrap.indent(redact(str(error)), " " * 7).lstrip(), file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def run() -> None:
    """The `allentrain` program, which has the process to itself."""
    open_closed_streams()
    log_to_stderr()
    tune_process()
    main("allentrain")


def _sources_of_components() -> list[str | None]:
    """Plugins are inputs of every command."""
    return [getattr(sys.modules[name], "__file__", None) for name in modules_with_components()]


def _parse(prog: str | None, argv: list[str]) -> argparse.Namespace:
    # Plugins come first, as they may add the very command that is asked for.
    plugin_parser = _with_include_package(_Parser(add_help=False, allow_abbrev=False))
    plugins, rest = plugin_parser.parse_known_args(argv)
    import_plugins(plugins.include_package)
    if rest and Subcommand.is_registered(rest[0]):
        return _parser(prog, [rest[0]]).parse_args(argv)
    return _parser(prog, Subcommand.list_available()).parse_args(argv)


def _parser(prog: str | None, command_names: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog, description="Train, evaluate and run NLP models from a config.")
    parser.add_argument("--version", action="version", version=f"allentrain {__version__}")
    _with_include_package(parser)
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name in command_names:
        command = Subcommand.by_name(name)()
        command.name = name
        _with_include_package(command.add_subparser(commands))
    return parser


def _with_include_package(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument(
        "--include-package", action="append", default=[], metavar="PACKAGE", help="import your own components from here"
    )
    return parser
