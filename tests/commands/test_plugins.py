import json
import subprocess
import sys

import pytest

from tests import samples

COMMAND = '''
from allentrain.commands import Subcommand

@Subcommand.register("greet")
class Greet(Subcommand):
    """Say hello."""

    def add_arguments(self, parser):
        parser.add_argument("name")

    def run(self, args):
        print("hello", args.name)
'''
MODEL = """
from allentrain.models import BasicClassifier, Model

@Model.register("mine")
class Mine(BasicClassifier):
    pass
"""


@pytest.mark.parametrize("way", ["flag", "file", "entry point"])
def test_a_plugin_adds_a_subcommand(tmp_path, way):
    (tmp_path / "greeter.py").write_text(COMMAND)
    if way == "file":
        (tmp_path / ".allentrain_plugins").write_text("\ufeff# Ours\r\ngreeter\r\n")
    if way == "entry point":
        (tmp_path / "greeter-1.dist-info").mkdir()
        (tmp_path / "greeter-1.dist-info/METADATA").write_text("Name: greeter\nVersion: 1\n")
        (tmp_path / "greeter-1.dist-info/entry_points.txt").write_text("[allentrain.plugins]\ngreeter = greeter\n")
    flags = ["--include-package", "greeter"] * (way == "flag")
    assert samples.allentrain("greet", "you", *flags, cwd=tmp_path).stdout == "hello you\n"


def test_a_missing_plugin_is_an_error(tmp_path):
    (tmp_path / ".allentrain_plugins").write_text("gone\n")
    result = samples.allentrain("--help", cwd=tmp_path)
    assert result.returncode == 2
    assert "The plugin gone, named by .allentrain_plugins, cannot be imported" in result.stderr


def test_a_model_from_a_submodule_trains_and_its_archive_asks_for_the_package(data, tmp_path):
    (tmp_path / "project/parts").mkdir(parents=True)
    for name, source in {"__init__": "", "parts/__init__": "", "parts/model": MODEL}.items():
        (tmp_path / f"project/{name}.py").write_text(source)
    samples.config(data, overrides={"model.type": "mine"}).to_file(tmp_path / "config.json")
    result = samples.allentrain("train", "config.json", "-s", "run", "--include-package", "project", cwd=tmp_path)
    assert json.loads(result.stdout)["epoch"] == 1
    result = samples.allentrain("evaluate", "run", data / "dev.jsonl", cwd=tmp_path)
    assert result.returncode == 2
    assert "--include-package" in result.stderr


def test_nothing_is_printed_onto_a_plugin(tmp_path):
    (tmp_path / "greeter.py").write_text(COMMAND)
    with (tmp_path / "greeter.py").open("a") as source:
        arguments = [sys.executable, "-m", "allentrain", "greet", "you", "--include-package", "greeter"]
        result = subprocess.run(arguments, cwd=tmp_path, stdout=source, stderr=subprocess.PIPE)
    assert (result.returncode, (tmp_path / "greeter.py").read_text()) == (2, COMMAND)
