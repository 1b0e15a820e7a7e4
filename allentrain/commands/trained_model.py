"""What `evaluate` and `predict` share: their flags, the archive, and the processes that run it."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from allentrain import distributed, experiments, models
from allentrain.commands import out_of_memory
from allentrain.commands.subcommand import (
    add_cuda_device,
    add_file_friendly_logging,
    add_nproc,
    add_overrides,
    files_of,
    positive_int,
)
from allentrain.common.config.params import parse_overrides
from allentrain.common.runtime import cuda_context
from allentrain.distributed.placement import from_launcher

if TYPE_CHECKING:
    from allentrain.models import Archive


def add_archive_arguments(parser: argparse.ArgumentParser, input_help: str) -> None:
    parser.add_argument("archive_file", metavar="ARCHIVE", help="a model.tar.gz, or the run directory that holds it")
    parser.add_argument("input_file", metavar="INPUT", help=input_help)
    parser.add_argument("--output-file", help="also write the result to this file")
    parser.add_argument("--weights-file", help="use these weights, such as a checkpoint's weights.safetensors")
    parser.add_argument("--encoding", help="of INPUT (default: utf-8)")
    add_cuda_device(parser)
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
    is_chosen = args.cuda_device is not None and not distributed.is_distributed()
    device = args.cuda_device if is_chosen else distributed.own_device()
    archive = models.load_archive(args.archive_file, device, args.overrides, args.weights_file)
    if args.encoding is not None:
        archive = archive.for_encoding(args.encoding)
    if args.multitask_head is None:
        return archive
    return experiments.with_only_head(archive, args.multitask_head)


def archive_inputs(args: argparse.Namespace) -> list[Any]:
    """All that names a file which `archive_from` reads."""
    return [args.archive_file, args.weights_file, *files_of(parse_overrides(args.overrides))]


@out_of_memory.with_remedy(out_of_memory.IN_SCORING, out_of_memory.ON_THE_CPU_INSTEAD)
def run_on_each_process(function: Callable[[], None], args: argparse.Namespace) -> None:
    placement = from_launcher()
    count = placement.local_size if placement else args.nproc or 1
    if placement is None and count == 1:
        cuda_context.start_in_background(args.cuda_device or 0)
        if not distributed.is_distributed():
            distributed.keep_to_own_cores()
            function()
            return
    processes = distributed.Processes(None if _each_takes_a_gpu(args.cuda_device, count) else [-1] * count)
    task = {name: value for name, value in vars(args).items() if name not in ("func", "cuda_device")}
    distributed.run_as_job(function, args.nproc, processes, task=task)


def _each_takes_a_gpu(cuda_device: int | None, processes: int) -> bool:
    import torch

    return torch.cuda.device_count() >= processes if cuda_device is None else cuda_device >= 0
