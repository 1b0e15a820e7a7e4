import inspect

import pytest

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DatasetReader, Instance
from allentrain.data.fields import LabelField, TextField
from allentrain.experiments.starter import write_starter_config
from allentrain.models import Head, Model
from allentrain.predictors import Predictor
from allentrain.tasks import Task


def in_task_folders(base):
    classes = (base.resolve_class_name(name)[0] for name in base.list_available())
    return [cls for cls in classes if cls.__module__.startswith("allentrain.tasks.")]


@pytest.mark.parametrize("cls", [*in_task_folders(DatasetReader), *in_task_folders(Model), *in_task_folders(Head)])
def test_a_reader_or_model_names_the_task_of_its_folder(cls):
    if cls.__name__ != "MetaTagger":  # It takes that of the tagger inside it.
        assert type(Task.of(cls)).__module__.split(".")[:3] == cls.__module__.split(".")[:3]


@pytest.mark.parametrize("model", in_task_folders(Model))
def test_a_models_task_names_its_predictor_and_one_of_its_arguments_as_gold(model):
    task = Task.of(model)
    assert model.default_predictor in (None, *Predictor.list_available())
    assert not task.gold_fields or inspect.signature(model.forward).parameters.keys() & task.gold_fields


def test_init_takes_the_task_that_it_is_told(tmp_path):
    (data := tmp_path / "stars.csv").write_text("text,label\n" + "".join(f"word {n},{n % 5}\n" for n in range(40)))
    config = tmp_path / "config.jsonnet"
    for task, model in [(None, "basic_classifier"), ("regression", "regressor")]:
        write_starter_config(data, config, force=True, task=task)
        assert f"type: '{model}'" in config.read_text()
    with pytest.raises(ConfigurationError, match="Did you mean regression"):
        write_starter_config(data, config, force=True, task="regresion")


def test_a_label_that_is_not_among_the_tasks_gold_fields_is_no_answer():
    class Relations(Task):
        gold_fields = ("relation",)

    instance = Instance({"words": TextField(["a"]), "genre": LabelField("news"), "relation": LabelField("owns")})
    assert Relations().gold_of(instance) == "owns"
    assert Task.of().gold_of(instance) == {"genre": "news", "relation": "owns"}


@pytest.mark.parametrize("header", ["", "one,two,score\n"])
def test_init_does_not_take_scores_for_classes(tmp_path, header):
    (data := tmp_path / "pairs.csv").write_text(header + "".join(f"a cat {n},a dog {n},{n}.5\n" for n in range(20)))
    with pytest.raises(DataError, match="--task regression"):
        write_starter_config(data, tmp_path / "config.jsonnet", task="pairs")
