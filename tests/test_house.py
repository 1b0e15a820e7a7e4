"""Names are where users import them, and are loaded only when they are used."""

import ast
import importlib
import inspect
import json
import pkgutil
import subprocess
import sys
import tomllib
import typing

import pytest
import torch
from overrides import overrides

import allentrain
from allentrain.common.config.built_in import BUILT_IN
from allentrain.common.config.registrable import bases_with_components
from allentrain.common.exports import homes_of
from allentrain.data import DatasetReader
from allentrain.experiments import train_model_from_file
from allentrain.experiments.starter import write_starter_config
from allentrain.models import Model
from tests import samples

MODULES = [module.name for module in pkgutil.walk_packages(allentrain.__path__, "allentrain.")]
MODULES.remove("allentrain.__main__")


def in_a_new_process(code):
    """What the code prints last, as JSON."""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def test_every_released_name_is_where_it_was():
    lines = (samples.ROOT / "tests/stored/public_names.txt").read_text().splitlines()
    wanted = [line.split() for line in lines if not line.startswith("#")]
    modules = {name: importlib.import_module(f"allentrain.{name}") for name, *_ in wanted}
    assert [(path, name) for path, *names in wanted for name in names if not hasattr(modules[path], name)] == []


def test_a_package_offers_just_what_its_all_says():
    for module in map(importlib.import_module, MODULES):
        if "__getattr__" in vars(module):
            assert sorted(module.__all__) == sorted(homes_of(module.__name__))
            assert all(getattr(module, name) is not None for name in module.__all__)


def test_the_table_has_each_built_in_name_under_the_module_that_registers_it():
    registered = in_a_new_process(f"""
import importlib, json, sys
from allentrain.common import Registrable
found, register = [], Registrable.register.__func__

def noting(base, name, *args, **kwargs):
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>":
        frame = frame.f_back
    found.append([base.__name__, frame.f_globals["__name__"].removeprefix("allentrain."), name])
    return register(base, name, *args, **kwargs)

Registrable.register = classmethod(noting)
for name in {MODULES}:
    importlib.import_module(name)
print(json.dumps(found))
""")
    listed = [[base, home, name] for base, homes in BUILT_IN.items() for home in homes for name in homes[home].split()]
    assert sorted(listed) == sorted(registered)


def test_a_built_in_name_is_there_and_is_taken_whatever_has_been_imported():
    found, error, replaced = in_a_new_process("""
import json
from allentrain.data import DatasetReader
class Mine(DatasetReader): pass
try:
    DatasetReader.register("snli")(Mine)
except Exception as error:
    refusal = str(error)
DatasetReader.register("seq2seq", exist_ok=True)(Mine)
found = DatasetReader.by_name("plain_text").__name__
DatasetReader.list_available()
print(json.dumps([found, refusal, DatasetReader.by_name("seq2seq").__name__]))
""")
    assert (found, replaced) == ("PlainTextReader", "Mine")
    assert "is taken" in error


def test_one_prediction_loads_no_other_task_and_nothing_of_training(data, tmp_path):
    write_starter_config(data / "train.jsonl", tmp_path / "config.jsonnet")
    train_model_from_file(tmp_path / "config.jsonnet", tmp_path / "run", {"trainer.num_epochs": 1})
    loaded = in_a_new_process(f"""
import json, sys
from allentrain.commands import main
main(argv={["predict", str(tmp_path / "run"), str(data / "test.jsonl")]})
print(json.dumps([name.split(".") for name in sys.modules if name.startswith("allentrain")]))
""")
    assert {path[2] for path in loaded if path[1:2] == ["tasks"] and path[2:]} == {"classification"}
    assert ["allentrain", "training"] not in loaded
    assert len(loaded) < 136  # The aim is under 130.


def test_the_source_takes_no_name_through_a_package_that_hides_a_higher_floor_or_a_task():
    contracts = tomllib.loads((samples.ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    floors = {name: number for number, floor in enumerate(contracts[0]["layers"]) for name in floor.split(" | ")}
    hidden = []
    for module in map(importlib.import_module, MODULES):
        imports = [node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.ImportFrom)]
        for node in imports:
            if "__getattr__" not in vars(module) and node.module.startswith("allentrain."):
                homes = homes_of(importlib.import_module(node.module).__name__)
                hidden += [(module.__name__, homes[alias.name]) for alias in node.names if alias.name in homes]
    floor_of = lambda name: floors[name.split(".")[1]]  # noqa: E731
    assert [
        (user, home) for user, home in hidden if floor_of(home) < floor_of(user) or home.startswith("allentrain.tasks.")
    ] == []


def test_the_annotations_of_public_methods_can_be_read():
    for base in bases_with_components():
        for name in base.list_available():
            cls = base.resolve_class_name(name)[0]
            for _, method in inspect.getmembers(cls, inspect.isfunction):
                if method.__module__.startswith("allentrain."):
                    assert typing.get_type_hints(method).keys() <= {*inspect.signature(method).parameters, "return"}


def test_overrides_takes_any_signature_for_our_methods_but_still_checks_the_rest():
    class Mine(Model):
        @overrides
        def forward(self, tokens, mask: torch.Tensor = None) -> int:
            return 1

    assert Mine.forward.__override__
    with pytest.raises(TypeError, match="No super class method"):

        class Misspelt(DatasetReader):
            @overrides
            def _raed(self, file_path): ...

    with pytest.raises(TypeError, match="is not present"):

        class NotOurs(json.JSONEncoder):
            @overrides
            def encode(self): ...
