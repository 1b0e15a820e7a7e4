"""The base class of subcommands, and the flags that several share."""

import argparse
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from allentrain.common import Params, Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.common.util import sanitize


class Subcommand(Registrable):
    """A plugin adds a command by registering a subclass with `add_arguments` and `run`. Its docstring is its help."""

    name: str
    """What it was registered as. `main` sets it, as the constructor of a plugin's command takes nothing."""

    def add_subparser(self, parser: Any) -> argparse.ArgumentParser:
        subparser = parser.add_parser(self.name, description=self.__doc__, help=(self.__doc__ or "").split("\n")[0])
        self.add_arguments(subparser)
        subparser.set_defaults(func=self.run)
        return subparser

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        pass

    def run(self, args: argparse.Namespace) -> None:
        raise NotImplementedError


def print_json(result: Any) -> None:
    print(json.dumps(sanitize(result), indent=2))


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--overrides", default="", help='a Jsonnet object, such as {"trainer.optimizer.lr": 0.01}'
    )


def add_file_friendly_logging(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--file-friendly-logging", action="store_true", help="plain progress lines, even on a terminal")


def add_nproc(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nproc", type=positive_int, metavar="N", help="share the work among N processes here")


def add_cuda_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cuda-device", type=int, help="-1 is the CPU (default: the first GPU, if there is one)")


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("param_path", metavar="CONFIG", help="a Jsonnet or JSON file")
    add_overrides(parser)


def guard_files(inputs: Iterable[Any] = (), outputs: Iterable[str | None] = (), prints: bool = True) -> None:
    """Refuses an output, standard output too, that would cost the user one of the `inputs` or a file of a run."""
    from allentrain.experiments.runs.output_guard import check_outputs

    check_outputs(outputs, inputs, prints=prints)


def files_of(config: dict[str, Any]) -> list[Any]:
    from allentrain.experiments.runs.output_guard import files_named_in

    return files_named_in(config)


@contextmanager
def config_from(args: argparse.Namespace) -> Iterator[Params]:
    """The config of `add_config_arguments`, once it is sure that nothing is printed onto it or onto its data."""
    from allentrain.experiments.config_file import opened_config

    with opened_config(args.param_path, args.overrides) as params:
        guard_files([args.param_path, *files_of(params.params)])
        yield params


def data_path(argument: str) -> object:
    """A reader of several files takes a JSON object or list of them."""
    if argument.startswith("[") and not os.path.exists(argument):
        with suppress(ValueError):  # A glob may start with a bracket too.
            return json.loads(argument)
    try:
        return json.loads(argument) if argument.startswith("{") else argument
    except ValueError as error:
        raise ConfigurationError(f"The data path starts with a brace, but is not valid JSON: {error}.") from None
