"""`allentrain train` and `fine-tune`."""

import argparse
from pathlib import Path
from typing import Any, override

from allentrain import experiments
from allentrain.commands import out_of_memory
from allentrain.commands.subcommand import (
    Subcommand,
    add_config_arguments,
    add_file_friendly_logging,
    add_nproc,
    add_overrides,
    config_from,
    data_path,
    files_of,
    guard_files,
)
from allentrain.common import JsonDict
from allentrain.common.config.dotted_keys import flatten
from allentrain.common.config.params import parse_overrides
from allentrain.common.runtime import cuda_context
from allentrain.distributed.placement import from_launcher


@Subcommand.register("train")
class Train(Subcommand):
    """Train the model of a config, and print its metrics."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        self._add_inputs(parser)
        parser.add_argument("-s", "--serialization-dir", required=True, metavar="DIR", help="the run directory")
        parser.add_argument("-r", "--recover", action="store_true", help="continue the run in DIR, or start it")
        parser.add_argument("-f", "--force", action="store_true", help="replace the run in DIR")
        parser.add_argument(
            "--reset",
            nargs="+",
            default=[],
            choices=["optimizer", "schedules", "random"],
            help="with --recover: start these afresh from the config",
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="build everything and list the parameters, but do not train"
        )
        add_nproc(parser)
        parser.add_argument("--node-rank", type=int, default=0, help="which of distributed.num_nodes this is, from 0")
        add_file_friendly_logging(parser)

    def _add_inputs(self, parser: argparse.ArgumentParser) -> None:
        add_config_arguments(parser)

    def _train(self, args: argparse.Namespace, **options: Any) -> None:
        with config_from(args) as params:
            cuda_context.start_in_background(_lone_device(params.params, args))
            experiments.train_model(params, args.serialization_dir, **options)

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.runs.file_names import METRICS_NAME

        options = {name: getattr(args, name) for name in ("recover", "force", "reset", "dry_run", "nproc", "node_rank")}
        with out_of_memory.with_remedy(out_of_memory.IN_TRAINING, out_of_memory.IN_TRAINING_ON_A_GPU):
            self._train(args, return_model=False, **options)
        placement = from_launcher()
        rank = placement.rank if placement else args.node_rank
        if rank == 0 and not args.dry_run:
            print((Path(args.serialization_dir) / METRICS_NAME).read_text(), end="")


def _lone_device(config: JsonDict, args: argparse.Namespace) -> int:
    """The GPU that this very process would train on. It is -1 if there is none, or if that is not certain."""
    if args.nproc or from_launcher() or config.get("distributed"):
        return -1
    settings = dict(flatten(config))
    if any(key.endswith("num_workers") and count for key, count in settings.items()):  # They are forks.
        return -1
    if "no_op" in (settings.get("trainer"), settings.get("trainer.type")):
        return -1
    device = settings.get("trainer.cuda_device")
    if device is None:
        return 0
    return device if isinstance(device, int) else -1


@Subcommand.register("fine-tune")
class FineTune(Train):
    """Train an archive's model further on new data, which may have new words and labels."""

    @override
    def _add_inputs(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "archive_file", metavar="ARCHIVE", help="a model.tar.gz, or the run directory that holds it"
        )
        parser.add_argument("train_data_path", metavar="DATA", type=data_path, help="in the archive's training format")
        parser.add_argument("--validation-data-path", type=data_path, help="default: a held-out share of DATA")
        add_overrides(parser)

    @override
    def _train(self, args: argparse.Namespace, **options: Any) -> None:
        from allentrain.experiments.fine_tuning import fine_tune

        inputs = [args.archive_file, args.train_data_path, args.validation_data_path]
        guard_files([*inputs, *files_of(parse_overrides(args.overrides))])
        fine_tune(
            args.archive_file,
            args.train_data_path,
            args.serialization_dir,
            args.validation_data_path,
            args.overrides,
            **options,
        )
