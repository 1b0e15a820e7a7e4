"""The shipped configs, and `evaluate` and `predict` on what they train."""

import json
import re
from contextlib import chdir

import pytest

from allentrain.commands.cli import main
from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.experiments import with_only_head
from allentrain.models import load_archive
from allentrain.predictors import Predictor
from tests import samples

CONFIGS = samples.ROOT / "training_config"
FILES = {
    "intents": str(CONFIGS / "sample_data" / "intents_dev.csv"),
    "entities": str(CONFIGS / "sample_data" / "entities_dev.conll"),
}
TEXT = "Will it rain in  Oslo on Friday?"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multitask")
    with chdir(samples.ROOT):
        samples.train(Params.from_file(CONFIGS / "multitask.jsonnet").with_overrides({"trainer.num_epochs": 6}), folder)
    return folder


@pytest.fixture(scope="module")
def joint_run(tmp_path_factory, snips):
    folder = tmp_path_factory.mktemp("joint")
    paths = dict.fromkeys(["train_data_path", "validation_data_path", "test_data_path"], str(snips))
    samples.train(Params.from_file(CONFIGS / "snips_joint.jsonnet", paths | {"trainer.num_epochs": 1}), folder)
    return folder


@pytest.fixture
def command(capsys):
    def output(*arguments):
        capsys.readouterr()
        main(argv=list(map(str, arguments)))
        return capsys.readouterr().out

    return output


def best(run, prefix=""):
    metrics = json.loads((run / "metrics.json").read_text())
    start = "best_validation_"
    return {name.removeprefix(start): value for name, value in metrics.items() if name.startswith(start + prefix)}


def heads_in(prediction):
    return {key.split("_")[0] for key in prediction} - {"input", "gold"}


def test_the_shipped_config_learns_both_tasks(run):
    assert best(run)["intents_accuracy"] > 0.7
    assert best(run)["entities_f1-measure-overall"] > 0.7


def test_evaluate_scores_all_heads_as_validation_did(run, command, tmp_path):
    output = command(
        "evaluate", run, json.dumps(FILES), "--batch-size", 5, "--predictions-output-file", tmp_path / "out"
    )
    assert json.loads(output) == pytest.approx(best(run), rel=1e-4)
    predictions = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert list(map(heads_in, predictions)) == [{"intents"}] * 30 + [{"entities"}] * (len(predictions) - 30)


@pytest.mark.parametrize("head", FILES)
def test_evaluate_scores_one_head(run, command, head):
    for arguments in ([FILES[head], "--multitask-head", head], [json.dumps({head: FILES[head]})]):
        metrics = json.loads(command("evaluate", run, *arguments))
        del metrics["loss"]
        assert metrics == pytest.approx(best(run, head), rel=1e-4)


def test_evaluate_scores_one_of_the_heads_on_an_instance(joint_run, snips, command):
    metrics = json.loads(command("evaluate", joint_run, snips, "--multitask-head", "intent"))
    del metrics["loss"]
    assert metrics == pytest.approx(best(joint_run, "intent"), rel=1e-4)


def test_predict_runs_all_heads_unless_a_line_or_the_flag_chooses(run, command, tmp_path):
    lines = [{"text": TEXT}, {"text": TEXT, "task": "intents"}, {"sentence": TEXT, "task": "entities"}]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines))
    both, intents, entities = map(json.loads, command("predict", run, tmp_path / "in.jsonl").splitlines())
    assert [heads_in(each) for each in (both, intents, entities)] == [set(FILES), {"intents"}, {"entities"}]
    assert both["intents_label"] == intents["intents_label"] == "weather"
    assert both["entities_entities"] == entities["entities_entities"]
    assert {"label": "LOC", "text": "Oslo", "start": 17, "end": 21} in both["entities_entities"]

    (tmp_path / "in.txt").write_text(TEXT)
    one = json.loads(command("predict", run, tmp_path / "in.txt", "--multitask-head", "entities"))
    assert (one.keys(), one["entities_tags"]) == (entities.keys(), entities["entities_tags"])


def test_predict_reads_one_tasks_training_format(run, command):
    output = command("predict", run, FILES["intents"], "--use-dataset-reader", "--multitask-head", "intents")
    assert [heads_in(json.loads(line)) for line in output.splitlines()] == [{"intents"}] * 30


def test_predict_runs_the_heads_on_one_instance_together(joint_run, snips, command):
    predictor = Predictor.from_path(joint_run)
    prediction = predictor.predict("we saw Ada")
    assert prediction["intent_label"] in samples.NAMES
    assert len(prediction["slots_tags"]) == 3
    assert heads_in(predictor.predict_json({"text": "we saw Ada", "task": "intent"})) == {"intent"}
    assert len(command("predict", joint_run, snips, "--use-dataset-reader").splitlines()) == 29


def test_a_wrong_task_or_head_is_named(run, data, tmp_path):
    with pytest.raises(DataError, match="Did you mean intents"):
        Predictor.from_path(run).predict_json({"text": TEXT, "task": "intent"})
    with pytest.raises(ConfigurationError, match="Did you mean intents"):
        with_only_head(load_archive(run), "intent")
    samples.train(samples.config(data, overrides={"trainer": "no_op"}), tmp_path)
    with pytest.raises(ConfigurationError, match="needs a multitask model"):
        with_only_head(load_archive(tmp_path), "intents")


def test_the_manuals_example_trains(tmp_path):
    whole, extra = re.findall(r"```jsonnet\n(.*?)```", (samples.ROOT / "docs" / "multitask.md").read_text(), re.DOTALL)
    (tmp_path / "config.jsonnet").write_text(f"{whole} + {{ model+: {{ {extra} }} }}")
    with chdir(samples.ROOT):
        _, metrics = samples.train(Params.from_file(tmp_path / "config.jsonnet"), tmp_path / "run")
    assert {"validation_intents_accuracy", "validation_discriminator_accuracy"} < metrics.keys()
