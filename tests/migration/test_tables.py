"""Every name in the two tables of AllenNLP's interface is here, with every parameter."""

import csv
import inspect
import re

import pytest

from allentrain.common.config.signatures import constructor_keys
from allentrain.experiments import Experiment
from allentrain.migration.names import find
from tests import samples

FOLDER = samples.SHARED / "allennlp"
FORWARDS = {"train_model_from_file": "train_model"}
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared is not here")


def rows(name):
    with (FOLDER / name).open() as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def names_in(parameters):
    """From a signature's text, without `*args` and `**kwargs`."""
    return re.findall(r"(?:^|, )(\w+)", re.sub(r"\(.*?\)|'.*?'", "", parameters))


def parameters_of(function):
    is_class = isinstance(function, type)
    return list(constructor_keys(function) if is_class else inspect.signature(function).parameters)


def positional_parameters_of(function):
    parameters = inspect.signature(function.__init__ if isinstance(function, type) else function).parameters.values()
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD and each.name != "self"]


def test_every_registered_name_has_every_key():
    missing = []
    for row in rows("registered_names.tsv"):
        try:
            is_top = row["name"] == "-"
            cls, constructor = (Experiment, None) if is_top else find(row["base"]).resolve_class_name(row["name"])
        except Exception:
            missing.append(f"{row['base']} {row['name']}")
            continue
        keys = constructor_keys(cls, constructor or "__init__")
        missing += [f"{row['base']} {row['name']}: {key}" for key in names_in(row["parameters"]) if key not in keys]
    assert missing == []


def test_every_python_name_has_every_parameter_and_method():
    missing = []
    for row in rows("python_api.tsv"):
        try:
            found = find(row["name"])
        except LookupError:
            missing.append(row["name"])
            continue
        if not callable(found) and row["parameters"]:
            assert repr(found) == row["parameters"]
            continue
        wanted = {row["name"]: (found, row["parameters"])}
        for name, parameters in re.findall(r"(\w+)\((.*?)\)(?:; |$)", row["methods"]):
            wanted[f"{row['name']}.{name}"] = (getattr(found, name, None), parameters)
        for title, (function, parameters) in wanted.items():
            if function is None:
                missing.append(title)
            elif names := names_in(parameters):
                ours = parameters_of(function) + (parameters_of(find(FORWARDS[title])) if title in FORWARDS else [])
                ours += list(constructor_keys(found, function.__name__)) if inspect.ismethod(function) else []
                missing += [f"{title}: {name}" for name in names if name not in ours]
                # An argument that is given by position must never reach another parameter.
                pairs = zip(names, positional_parameters_of(function), strict=False)
                missing += [f"{title}: {own} in the place of {name}" for name, own in pairs if name != own]
    assert missing == []
