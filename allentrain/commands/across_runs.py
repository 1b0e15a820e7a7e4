"""`allentrain sweep`, `compare`, `report`, `print-results` and `diff`."""

import argparse
from pathlib import Path
from typing import override

from allentrain import distributed
from allentrain.commands import out_of_memory
from allentrain.commands.subcommand import (
    Subcommand,
    add_config_arguments,
    add_cuda_device,
    data_path,
    files_of,
    guard_files,
    positive_int,
    print_json,
)
from allentrain.common import Params


@Subcommand.register("sweep")
class Sweep(Subcommand):
    """Train a config under many settings, and print the best. The same command resumes it."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_config_arguments(parser)
        parser.add_argument("space", metavar="SPACE", help="a Jsonnet file of dotted keys, each a list or {low, high}")
        parser.add_argument(
            "-s", "--serialization-dir", required=True, metavar="DIR", help="gets a folder for each trial"
        )
        parser.add_argument(
            "--sampler", choices=["grid", "random", "tpe"], help="default: grid for lists alone, else tpe"
        )
        parser.add_argument("--trials", type=positive_int, help="default: the whole grid, or 20")
        parser.add_argument("--seeds", type=positive_int, default=1, help="runs for each trial")
        parser.add_argument("--workers", type=positive_int, default=1, help="runs at a time")
        parser.add_argument("--prune", action="store_true", help="end trials that fall below the median")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.common.runtime.extras import import_extra
        from allentrain.experiments.sweep.search import sweep

        import_extra("optuna", "sweep").logging.set_verbosity("WARNING")
        params = Params.from_file(args.param_path, args.overrides)
        space = Params.from_file(args.space).params
        guard_files([args.param_path, args.space, *files_of(params.params), *files_of(space)])
        options = {name: getattr(args, name) for name in ("sampler", "trials", "seeds", "workers", "prune")}
        print_json(sweep(params, space, args.serialization_dir, **options))


@Subcommand.register("compare")
class Compare(Subcommand):
    """Rank runs, with the config keys that differ, and the mean and spread over seeds."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("folders", nargs="+", metavar="DIR", help="run directories, or folders that hold some")
        parser.add_argument("-k", "--metric", action="append", default=[], help="also show this; -k=+NAME ranks by it")
        parser.add_argument("--format", choices=["table", "csv", "json"], default="table")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.comparison import as_csv, as_table, compare_runs

        guard_files(args.folders)
        rows = compare_runs(args.folders, args.metric)
        if args.format == "json":
            print_json(rows)
        else:
            print((as_csv if args.format == "csv" else as_table)(rows), end="")


@Subcommand.register("report")
class Report(Subcommand):
    """Write a page with a run's curves, scores and mistakes. Several runs are overlaid."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("folders", nargs="+", metavar="RUN", help="run directories, or folders that hold some")
        parser.add_argument("--output-file", help="default: report.html in the first")
        parser.add_argument("--data", type=data_path, help="show the mistakes on this (default: the validation data)")
        add_cuda_device(parser)

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.report import write_report
        from allentrain.experiments.runs.reading import find_runs

        guard_files([args.folders, args.data, *(files_of(run.config) for run in find_runs(args.folders))])
        device = distributed.own_device() if args.cuda_device is None else args.cuda_device
        with out_of_memory.with_remedy(on_a_gpu=out_of_memory.ON_THE_CPU_INSTEAD):
            print(write_report(args.folders, args.output_file, args.data, device))


@Subcommand.register("print-results")
class PrintResults(Subcommand):
    """Print the metrics of every run under a folder, with commas between them."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("path", metavar="PATH")
        parser.add_argument("-k", "--keys", nargs="+", help="default: all")
        parser.add_argument("-m", "--metrics-filename", default="metrics.json")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.comparison import results_table

        guard_files(Path(args.path).rglob(args.metrics_filename))
        print(results_table(args.path, args.keys, args.metrics_filename), end="")


@Subcommand.register("diff")
class Diff(Subcommand):
    """Show how the weights of two archives, or two files of weights, differ."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        for number in "12":
            parser.add_argument(f"checkpoint{number}", metavar=f"CHECKPOINT{number}")
            parser.add_argument(f"--strip-prefix-{number}", default="", help="take this off its names")
        parser.add_argument("--scale", type=float, default=1.0, help="multiplies the distances")
        parser.add_argument("--threshold", type=float, default=1e-5, help="smaller distances count as none")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.weight_differences import diff_weights

        guard_files([args.checkpoint1, args.checkpoint2])
        lines = diff_weights(
            args.checkpoint1, args.checkpoint2, args.strip_prefix_1, args.strip_prefix_2, args.scale, args.threshold
        )
        print(*lines, sep="\n")
