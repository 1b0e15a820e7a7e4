"""`allentrain init`, `check`, `find-lr`, `describe` and `schema`."""

import argparse
import logging
from typing import override

from allentrain.commands.subcommand import (
    Subcommand,
    add_config_arguments,
    add_file_friendly_logging,
    config_from,
    guard_files,
    positive_int,
    print_json,
)

logger = logging.getLogger(__name__)


@Subcommand.register("init")
class Init(Subcommand):
    """Write a first config for a file of data, and say what it does with each column."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("data_file", metavar="DATA_FILE", help="labelled data")
        parser.add_argument("--output-file", default="config.jsonnet", help="(default: config.jsonnet)")
        parser.add_argument("--task", help="one of `describe task` (default: the one that recognizes the file)")
        parser.add_argument("--text-column", help="its name, or its number from 0 (default: a guess)")
        parser.add_argument("--label-column", help="the same, for the labels or tags; A,B,C for a 0/1 column each")
        parser.add_argument("--second-text-column", help="a pair's second text, a query's candidate, or a target")
        parser.add_argument(
            "--header",
            action=argparse.BooleanOptionalAction,
            help="whether a table's first row names its columns (needed only if it could be an example)",
        )
        parser.add_argument("--sheet", help="a workbook's sheet, by its name or its number from 0")
        parser.add_argument("--label-first", action="store_true", help="each line is a label, a space and the text")
        parser.add_argument("--tag-names", nargs="+", metavar="NAME", help="what tags that are numbers stand for")
        parser.add_argument("--skip-bad-records", action="store_true", help="leave out, and list, unreadable rows")
        parser.add_argument("--encoding", default="utf-8", help="(default: utf-8)")
        parser.add_argument("-f", "--force", action="store_true", help="replace the output file")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.starter import write_starter_config

        guard_files([args.data_file], [args.output_file])
        write_starter_config(
            args.data_file,
            args.output_file,
            args.text_column,
            args.label_column,
            args.encoding,
            args.force,
            args.task,
            args.second_text_column,
            header=args.header,
            sheet=args.sheet,
            label_first=args.label_first,
            skip_bad_records=args.skip_bad_records,
            tag_names=args.tag_names,
        )
        print(args.output_file)


@Subcommand.register("check")
class Check(Subcommand):
    """Build a config, run one step, and print its data's and model's sizes and any warnings."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_config_arguments(parser)

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.check import check_config

        with config_from(args) as params:
            result = check_config(params)
        print_json(result)
        for warning in result["warnings"]:
            logger.warning("%s", warning)
        for note in result["notes"]:
            logger.info("%s", note)


@Subcommand.register("find-lr")
class FindLearningRate(Subcommand):
    """Plot the loss against a rising learning rate, and suggest a rate."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_config_arguments(parser)
        parser.add_argument("-s", "--serialization-dir", required=True, metavar="DIR", help="gets lr-losses.png")
        parser.add_argument("--start-lr", type=float, default=1e-5)
        parser.add_argument("--end-lr", type=float, default=10)
        parser.add_argument("--num-batches", type=positive_int, default=100)
        parser.add_argument("--linear", dest="linear_steps", action="store_true", help="rise in equal steps")
        parser.add_argument("--stopping-factor", type=float, help="stop at this many times the lowest loss")
        parser.add_argument("-f", "--force", action="store_true", help="replace the plot")
        add_file_friendly_logging(parser)

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.learning_rate import find_learning_rate

        options = {
            name: getattr(args, name)
            for name in ("start_lr", "end_lr", "num_batches", "linear_steps", "stopping_factor", "force")
        }
        with config_from(args) as params:
            result = find_learning_rate(params, args.serialization_dir, **options)
        print_json({"suggested_lr": result["suggested_lr"]})


@Subcommand.register("describe")
class Describe(Subcommand):
    """List the kinds of components, the names of one kind, or the keys of one name."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("base", nargs="?", metavar="BASE", help="such as trainer; config is the top level")
        parser.add_argument("name", nargs="?", metavar="NAME", help="such as gradient_descent")
        parser.add_argument("--markdown", action="store_true", help="print everything, as a page")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.catalogue import describe, reference

        print(reference() if args.markdown else describe(args.base, args.name))


@Subcommand.register("schema")
class Schema(Subcommand):
    """Print a JSON Schema of configs, for editors."""

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.catalogue import config_schema

        print_json(config_schema())
