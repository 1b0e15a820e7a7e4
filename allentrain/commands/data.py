"""`allentrain build-vocab` and `allentrain count-instances`."""

import argparse
import os
from typing import override

from allentrain.commands.subcommand import Subcommand, add_config_arguments, config_from, guard_files, print_json


@Subcommand.register("build-vocab")
class BuildVocab(Subcommand):
    """Save a config's vocabulary for other runs, and print its sizes."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_config_arguments(parser)
        parser.add_argument("output_path", metavar="OUT.tar.gz", help="where to save it")
        parser.add_argument("-f", "--force", action="store_true", help="replace that file")

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.inspection import build_vocab

        guard_files([args.param_path], [args.output_path] if os.path.isfile(args.output_path) else [])
        with config_from(args) as params:
            vocab = build_vocab(params, args.output_path, args.force)
        print_json({namespace: vocab.get_vocab_size(namespace) for namespace in sorted(vocab.get_namespaces())})


@Subcommand.register("count-instances")
class CountInstances(Subcommand):
    """Print the number of instances in each of a config's splits."""

    @override
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_config_arguments(parser)

    @override
    def run(self, args: argparse.Namespace) -> None:
        from allentrain.experiments.inspection import count_instances

        with config_from(args) as params:
            print_json(count_instances(params))
