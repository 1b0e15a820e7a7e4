"""`format_1.tar.gz` holds what 0.1.0 wrote, by `write.py`."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import Vocabulary
from allentrain.experiments import evaluate_archive, train_model_from_file
from allentrain.experiments.comparison import compare_runs
from allentrain.experiments.fine_tuning import fine_tune
from allentrain.experiments.report import write_report
from allentrain.experiments.sweep.search import sweep
from allentrain.models import load_archive
from allentrain.predictors import Predictor
from tests.stored.write import SPACE


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format_1.tar.gz")) as bundle:
        bundle.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def held_out_scores(archive):
    return evaluate_archive(load_archive(archive), "data.csv", held_out=True)


def drop_a_row():
    lines = Path("data.csv").read_text().splitlines(keepends=True)
    Path("data.csv").write_text("".join(lines[:1] + lines[2:]))


def test_an_archive_predicts_and_scores_as_it_did_even_away_from_its_run(expected):
    shutil.copy("finished/model.tar.gz", "moved.tar.gz")
    probabilities = Predictor.from_path("moved.tar.gz").predict("plum saw")["probabilities"]
    assert probabilities == pytest.approx(expected["probabilities"], abs=1e-5)
    assert held_out_scores("moved.tar.gz") == pytest.approx(expected["held_out"], abs=1e-5)


def test_an_archive_in_its_run_knows_its_training_file():
    drop_a_row()
    with pytest.raises(DataError, match="has changed"):
        held_out_scores("finished")


def test_a_stored_config_may_name_a_class_by_the_module_that_it_was_in(expected):
    dotted = {"model.type": "allentrain.models.basic_classifier.BasicClassifier"}
    probabilities = Predictor.from_path("finished", overrides=dotted).predict("plum saw")["probabilities"]
    assert probabilities == pytest.approx(expected["probabilities"], abs=1e-5)


def test_a_vocabulary_opens():
    assert Vocabulary.from_files("vocabulary.tar.gz") == load_archive("finished").model.vocab


def test_a_run_resumes_on_its_own_split_however_often(expected):
    train_model_from_file("config.json", "stopped", {"trainer.max_steps": 20}, recover=True)
    resumed = train_model_from_file("config.json", "stopped", recover=True)
    torch.testing.assert_close(resumed.state_dict(), load_archive("finished").model.state_dict(), atol=1e-4, rtol=0)
    assert held_out_scores("stopped") == pytest.approx(expected["held_out"], abs=1e-4)


def test_runs_are_compared_and_reported_but_not_with_those_split_by_input():
    assert "on 12 examples" in write_report(["finished"]).read_text()
    train_model_from_file("config.json", "new")
    train_model_from_file("config.json", "as_before", {"validation_split_by": "position"})
    rows = compare_runs(["finished", "as_before", "new"])
    assert [row["runs"] for row in rows] == [["finished", "as_before"], ["new"]]
    assert rows[0]["scored_on"] != rows[1]["scored_on"]


def test_an_archive_is_fine_tuned():
    fine_tune("finished", "data.csv", "tuned")
    assert load_archive("tuned").model.vocab.get_vocab_size("labels") == 2


def test_a_sweep_goes_on_with_its_own_split():
    assert sweep(Params.from_file("config.json"), SPACE, "sweep")["complete"] == 2
    first, second = compare_runs(["sweep"])
    assert first["scored_on"] == second["scored_on"]


def test_a_sweep_does_not_go_on_with_changed_data():
    drop_a_row()
    with pytest.raises(ConfigurationError, match="has changed since"):
        sweep(Params.from_file("config.json"), SPACE, "sweep")
    assert not Path("sweep/trial_1").exists()
