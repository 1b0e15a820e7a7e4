"""The base class of subcommands, and the flags that several share."""

import argparse
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from allentrain.common import Params, Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.params import parse_overrides
from allentrain.common.util import sanitize

if TYPE_CHECKING:
    from allentrain.models import Archive


class Subcommand(Registrable):
    """A plugin adds a command by registering a subclass with `add_arguments` and `run`. Its docstring is its help."""

    name: str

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


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("param_path", metavar="CONFIG", help="a Jsonnet or JSON file")
    add_overrides(parser)


def add_archive_arguments(parser: argparse.ArgumentParser, input_help: str) -> None:
    parser.add_argument("archive_file", metavar="ARCHIVE", help="a model.tar.gz, or the run directory that holds it")
    parser.add_argument("input_file", metavar="INPUT", help=input_help)
    parser.add_argument("--output-file", help="also write the result to this file")
    parser.add_argument("--weights-file", help="use these weights, such as a checkpoint's weights.safetensors")
    parser.add_argument("--cuda-device", type=int, default=-1, help="the GPU to use (default: the CPU)")
    parser.add_argument("--batch-size", type=positive_int, help="changes the speed, not the result")
    parser.add_argument(
        "--held-out", action="store_true", help="INPUT is the training file: use only its validation_split"
    )
    parser.add_argument("--multitask-head", help="use only this head of a multitask model, or this task's heads")
    parser.add_argument("--top-k", type=positive_int, metavar="K", help="a prediction shows only its K best labels")
    parser.add_argument("--raw-outputs", action="store_true", help="a prediction also shows logits, masks and ids")
    add_nproc(parser)
    add_overrides(parser)
    add_file_friendly_logging(parser)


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
    from allentrain.experiments.train import opened_config

    with opened_config(args.param_path, args.overrides) as params:
        guard_files([args.param_path, *files_of(params.params)])
        yield params


def archive_from(args: argparse.Namespace) -> "Archive":
    from allentrain import distributed
    from allentrain.experiments import with_only_head
    from allentrain.models import load_archive

    device = distributed.own_device() if distributed.is_distributed() else args.cuda_device
    archive = load_archive(args.archive_file, device, args.overrides, args.weights_file)
    return archive if args.multitask_head is None else with_only_head(archive, args.multitask_head)


def run_on_each_process(function: Callable[[], None], args: argparse.Namespace) -> None:
    """With a --cuda-device, each process takes a GPU of its own."""
    from allentrain import distributed
    from allentrain.distributed.placement import from_launcher

    placement = from_launcher()
    count = placement.local_size if placement else args.nproc or 1
    processes = distributed.Processes([-1] * count if args.cuda_device < 0 else None)
    task = {name: value for name, value in vars(args).items() if name not in ("func", "cuda_device")}
    distributed.run_as_job(function, args.nproc, processes, task=task)


def archive_inputs(args: argparse.Namespace) -> list[Any]:
    """All that names a file which `archive_from` reads."""
    return [args.archive_file, args.weights_file, *files_of(parse_overrides(args.overrides))]


def data_path(argument: str) -> object:
    """A reader of several files takes a JSON object or list of them."""
    if argument.startswith("[") and not os.path.exists(argument):
        with suppress(ValueError):  # A glob may start with a bracket too.
            return json.loads(argument)
    try:
        return json.loads(argument) if argument.startswith("{") else argument
    except ValueError as error:
        raise ConfigurationError(f"The data path starts with a brace, but is not valid JSON: {error}.") from None
