"""What `evaluate` and `predict` share: their flags, the archive, and the processes that run it."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from allentrain import distributed, experiments, models
from allentrain.commands.subcommand import add_file_friendly_logging, add_nproc, add_overrides, files_of, positive_int
from allentrain.common.config.params import parse_overrides
from allentrain.distributed.placement import from_launcher

if TYPE_CHECKING:
    from allentrain.models import Archive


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


def archive_from(args: argparse.Namespace) -> "Archive":
    device = distributed.own_device() if distributed.is_distributed() else args.cuda_device
    archive = models.load_archive(args.archive_file, device, args.overrides, args.weights_file)
    if args.multitask_head is None:
        return archive
    return experiments.with_only_head(archive, args.multitask_head)


def archive_inputs(args: argparse.Namespace) -> list[Any]:
    """All that names a file which `archive_from` reads."""
    return [args.archive_file, args.weights_file, *files_of(parse_overrides(args.overrides))]


def run_on_each_process(function: Callable[[], None], args: argparse.Namespace) -> None:
    """With a --cuda-device, each process takes a GPU of its own."""
    placement = from_launcher()
    count = placement.local_size if placement else args.nproc or 1
    if placement is None and count == 1 and not distributed.is_distributed():
        distributed.keep_to_own_cores()
        function()
        return
    processes = distributed.Processes([-1] * count if args.cuda_device < 0 else None)
    task = {name: value for name, value in vars(args).items() if name not in ("func", "cuda_device")}
    distributed.run_as_job(function, args.nproc, processes, task=task)
