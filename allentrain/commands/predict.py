"""`allentrain predict`."""

import argparse
import json
import sys
from contextlib import ExitStack
from functools import partial
from typing import IO

from typing_extensions import override

from allentrain.commands.subcommand import (
    Subcommand,
    add_archive_arguments,
    archive_from,
    check_outputs,
    run_on_each_process,
)
from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import write_atomically


@Subcommand.register("predict")
class Predict(Subcommand):
    """Run a trained model, and print a JSON line for each input.

    A bad input gets {"error": ..., "line": ...} in its place, and the exit status is then 2.
    """

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_archive_arguments(parser, "JSON lines with `text`, or one text a line; - is standard input")
        parser.add_argument("--silent", action="store_true", help="write only to --output-file")
        parser.add_argument(
            "--input-format", choices=["json", "text"], help="default: told from the file's first lines"
        )
        parser.add_argument("--encoding", default="utf-8", help="of JSON lines or plain text (default: utf-8)")
        parser.add_argument("--use-dataset-reader", action="store_true", help="INPUT is in the training format")
        parser.add_argument("--dataset-reader-choice", choices=["train", "validation"], default="validation")
        parser.add_argument("--predictor", help="a registered predictor (default: the model's own)")
        parser.add_argument("--predictor-args", default="", help="its config, as a Jsonnet object")

    @override
    def run(self, args: argparse.Namespace) -> None:
        if args.silent and not args.output_file:
            raise ConfigurationError("--silent needs an --output-file, or the predictions would go nowhere.")
        check_outputs([args.output_file], [args.input_file, args.archive_file])
        run_on_each_process(partial(self._predict, args), args)

    def _predict(self, args: argparse.Namespace) -> None:
        from allentrain import distributed
        from allentrain.experiments import reader_for
        from allentrain.predictors import Predictor, predict_file

        if args.input_file == "-" and distributed.is_distributed():
            raise ConfigurationError("Several processes cannot share standard input. Give a file.")
        archive = archive_from(args)
        settings = Params({}).with_overrides(args.predictor_args).params
        predictor = Predictor.from_archive(archive, args.predictor, args.dataset_reader_choice, extra_args=settings)
        predictor.batch_size = args.batch_size or predictor.batch_size
        reader = (
            reader_for(archive, args.held_out, predictor._dataset_reader)
            if args.use_dataset_reader or args.held_out
            else None
        )

        first_error, errors, total = None, 0, 0
        with ExitStack() as stack:
            outputs: list[IO[bytes]] = [] if args.silent else [sys.stdout.buffer]
            if args.output_file and distributed.is_primary():
                outputs.append(stack.enter_context(stack.enter_context(write_atomically(args.output_file)).open("wb")))
            for result in predict_file(
                predictor, args.input_file, reader=reader, input_format=args.input_format, encoding=args.encoding
            ):
                total += 1
                if isinstance(result, DataError):
                    first_error, errors = first_error or result, errors + 1
                    line = json.dumps({"error": result.cause, "line": result.line}) + "\n"
                else:
                    line = predictor.dump_line(result)
                for output in outputs:
                    output.write(line.encode(errors="backslashreplace"))
        if first_error:
            raise DataError(f"{errors} of {total} inputs could not be predicted. The first:\n{first_error}")
