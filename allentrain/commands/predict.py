"""`allentrain predict`."""

import argparse
import errno
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import IO, TYPE_CHECKING, override

from allentrain import distributed, experiments, predictors
from allentrain.commands.subcommand import (
    Subcommand,
    data_path,
    files_of,
    guard_files,
)
from allentrain.commands.trained_model import add_archive_arguments, archive_from, archive_inputs, run_on_each_process
from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import readable_again, write_atomically

if TYPE_CHECKING:
    from allentrain.models import Archive
    from allentrain.predictors import Predictor
    from allentrain.predictors.streaming import Result


@Subcommand.register("predict")
class Predict(Subcommand):
    """Run a trained model, and print a JSON line for each input.

    A bad input gets {"error": ..., "line": ...} in its place, and the exit status is then 2.
    """

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_archive_arguments(parser, "JSON with `text`, one text a line, or a table; - is standard input")
        parser.add_argument("--silent", action="store_true", help="write only to --output-file")
        parser.add_argument(
            "--input-format", choices=["json", "text"], help="default: told from the file's first lines"
        )
        parser.add_argument("--use-dataset-reader", action="store_true", help="INPUT is in the training format")
        parser.add_argument("--dataset-reader-choice", choices=["train", "validation"], default="validation")
        parser.add_argument("--predictor", help="a registered predictor (default: the model's own)")
        parser.add_argument("--predictor-args", default="", help="its config, as a Jsonnet object")

    @override
    def run(self, args: argparse.Namespace) -> None:
        if args.silent and not args.output_file:
            raise ConfigurationError("--silent needs an --output-file, or the predictions would go nowhere.")
        if (args.nproc or 1) > 1 and args.input_file != "-":
            readable_again(args.input_file)  # Other processes could not open a pipe.
        run_on_each_process(partial(_predict, args), args)


def _predict(args: argparse.Namespace) -> None:
    if args.input_file == "-" and distributed.is_distributed():
        raise ConfigurationError("Several processes cannot share standard input. Give a file.")
    settings = Params({}).with_overrides(args.predictor_args).params
    inputs = [data_path(args.input_file), *archive_inputs(args), *files_of(settings)]
    guard_files(inputs, [args.output_file], prints=not args.silent)
    archive = archive_from(args)
    predictor = _predictor_for(archive, settings, args)
    reader = predictor._dataset_reader if args.use_dataset_reader else None
    if args.held_out:
        reader = experiments.reader_for(archive, held_out=True, reader=predictor._dataset_reader)
    groups = predictors.streaming.predict_in_groups(
        predictor, args.input_file, reader, args.input_format, args.encoding or "utf-8"
    )
    _write_results(predictor, groups, args.output_file, args.silent)


def _predictor_for(archive: "Archive", settings: JsonDict, args: argparse.Namespace) -> "Predictor":
    predictor = predictors.Predictor.from_archive(
        archive, args.predictor, args.dataset_reader_choice, extra_args=settings
    )
    if args.top_k or args.raw_outputs:
        predictor.show(args.top_k or settings.get("top_k"), args.raw_outputs or settings.get("raw_outputs", False))
    predictor.batch_size = args.batch_size or predictor.batch_size
    return predictor


def _write_results(
    predictor: "Predictor", groups: "Iterable[list[Result]]", output_file: str | None, silent: bool
) -> None:
    """Writes every result, and only then fails if some were errors."""
    first_error = None
    errors = total = 0
    with ExitStack() as stack:
        file = None
        if output_file and distributed.is_primary():
            temporary = stack.enter_context(write_atomically(output_file))
            file = stack.enter_context(temporary.open("wb"))
        for results in groups:
            bad = [result for result in results if isinstance(result, DataError)]
            first_error = first_error or next(iter(bad), None)
            errors += len(bad)
            total += len(results)
            lines = "".join(predictors.streaming.line_of(predictor, result) for result in results)
            del results, bad  # So that two groups are never held at once.
            _write(lines.encode(errors="backslashreplace"), file, silent)
    if first_error:
        raise DataError(f"{errors} of {total} inputs could not be predicted. The first:\n{first_error}")


def _write(lines: bytes, file: IO[bytes] | None, silent: bool) -> None:
    """With a file to finish, it does not matter that the reader of standard output, such as `head`, has gone."""
    if file is not None:
        file.write(lines)
        file.flush()
    if silent:
        return
    try:
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()
    except OSError as error:
        if file is None or error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second.
            raise
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
