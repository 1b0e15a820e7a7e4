"""`allentrain evaluate`."""

import argparse
import os
from functools import partial
from typing import Any, override

from allentrain import distributed, experiments
from allentrain.commands.subcommand import (
    Subcommand,
    data_path,
    guard_files,
    positive_int,
    print_json,
)
from allentrain.commands.trained_model import add_archive_arguments, archive_from, archive_inputs, run_on_each_process
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.credentials import remember, without_credentials
from allentrain.common.files.stand_ins import save_pipes_in
from allentrain.common.util import dump_metrics


@Subcommand.register("evaluate")
class Evaluate(Subcommand):
    """Score a trained model on labelled data, and print its metrics.

    With several inputs, the metrics are printed under each one's path, and each output option takes as many files.
    """

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_archive_arguments(parser, "a labelled file, or several with commas between them")
        parser.add_argument("--predictions-output-file", help="write each input, gold answer and prediction here")
        parser.add_argument(
            "--bootstrap", type=positive_int, nargs="?", const=1000, metavar="RESAMPLES", help="add 95%% intervals"
        )
        parser.add_argument("--extend-vocab", action="store_true", help="give new words vectors of their own")
        parser.add_argument(
            "--embedding-sources-mapping", default="", help="for that: an object of word-vector files by module name"
        )
        parser.add_argument("--batch-weight-key", help="the model output that weights each batch's loss")

    @override
    def run(self, args: argparse.Namespace) -> None:
        if (args.top_k or args.raw_outputs) and not args.predictions_output_file:
            raise ConfigurationError("--top-k and --raw-outputs need a --predictions-output-file.")
        save_pipes_in([*map(data_path, _separate_inputs(args.input_file))])
        run_on_each_process(partial(self._evaluate, args), args)

    def _evaluate(self, args: argparse.Namespace) -> None:
        inputs = _separate_inputs(args.input_file)
        remember(inputs)
        metrics_files = _one_each(args.output_file, len(inputs))
        predictions_files = _one_each(args.predictions_output_file, len(inputs))
        sources: Any = data_path(args.embedding_sources_mapping or "{}")
        guard_files([*map(data_path, inputs), *archive_inputs(args), sources], metrics_files + predictions_files)
        archive = archive_from(args)
        results = {}
        for path, metrics_file, predictions_file in zip(inputs, metrics_files, predictions_files, strict=True):
            results[path] = experiments.evaluate_archive(
                archive,
                data_path(path),
                batch_size=args.batch_size,
                held_out=args.held_out,
                bootstrap=args.bootstrap,
                batch_weight_key=args.batch_weight_key,
                predictions_output_file=predictions_file,
                top_k=args.top_k,
                raw_outputs=args.raw_outputs,
                embedding_sources=sources if args.extend_vocab else None,
            )
            if metrics_file and distributed.is_primary():
                dump_metrics(metrics_file, results[path])
        if not distributed.is_primary():
            return
        if len(inputs) == 1:
            print_json(results[inputs[0]])
        else:
            print_json({without_credentials(path): metrics for path, metrics in results.items()})


def _separate_inputs(argument: str) -> list[str]:
    is_json = not isinstance(data_path(argument), str)
    return [argument] if is_json or os.path.exists(argument) else argument.split(",")


def _one_each(files: str | None, count: int) -> list[str | None]:
    if files is None or count == 1:
        return [files] * count
    paths = files.split(",")
    if len(paths) != count:
        raise ConfigurationError(f"There are {count} inputs, so give {count} output files with commas between them.")
    return [*paths]
