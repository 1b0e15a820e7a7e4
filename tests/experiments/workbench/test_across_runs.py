import csv
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.experiments import evaluate_archive
from allentrain.experiments.fine_tuning import fine_tune
from allentrain.experiments.sweep.search import sweep
from allentrain.models import load_archive
from allentrain.nn.weights import save_weights
from allentrain.predictors import Predictor
from tests import pretrained, samples


def test_a_tagger_learns_a_new_kind_of_entity_and_keeps_its_transitions(archives, data, tmp_path):
    (tmp_path / "new.conll").write_text((data / "train.conll").read_text() + "on\tO\nMonday\tB-DAY\n\n" * 12)
    old = load_archive(archives["crf_tagger"]).model.crf.transitions
    grown = fine_tune(archives["crf_tagger"], tmp_path / "new.conll", tmp_path / "same", overrides={"trainer": "no_op"})
    assert grown.crf.transitions[:-1, :-1].equal(old)
    fine_tune(archives["crf_tagger"], tmp_path / "new.conll", tmp_path / "run")
    assert Predictor.from_path(tmp_path / "run").predict("Ada on Monday")["tags"] == ["B-PER", "O", "B-DAY"]


def test_fine_tuning_a_transformer_needs_only_its_archive(data, tiny, tmp_path):
    samples.train(pretrained.classifier(data, shutil.copytree(tiny("bert"), f"{tmp_path}/bert")), tmp_path / "first")
    shutil.rmtree(tmp_path / "bert")
    fine_tune(tmp_path / "first/model.tar.gz", data / "dev.jsonl", tmp_path / "second", data / "test.jsonl")
    shutil.rmtree(tmp_path / "first")
    assert Predictor.from_path(tmp_path / "second").predict("Oslo")["label"] in samples.NAMES


def test_from_archive_refuses_a_vocabulary_with_other_ids(archives, data, tmp_path):
    model = {"type": "from_archive", "archive_file": str(archives["basic_classifier"])}
    with pytest.raises(ConfigurationError, match="type: 'extend'"):
        samples.train(samples.config(data, overrides={"model": model, "train_data_path": data / "dev.jsonl"}), tmp_path)


def test_the_pretrained_initializer_copies_what_it_is_asked_to(archives, data, tmp_path):
    old = load_archive(archives["basic_classifier"]).model.state_dict()
    save_weights(old, tmp_path / "old.safetensors")
    rule = ["_seq2vec_encoder", {"type": "pretrained", "weights_file_path": str(tmp_path / "old.safetensors")}]
    new = samples.build_trainer(
        samples.config(data, overrides={"model.initializer.regexes": [rule]})
    ).model.state_dict()
    assert {name for name in old if old[name].equal(new[name])} == {name for name in old if "seq2vec" in name}


def test_a_run_records_what_it_was_made_with(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for step in (["init"], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "a"]):
        subprocess.run(["git", *step], check=True, capture_output=True)
    samples.train(samples.config(data, overrides={"random_seed": 5, "numpy_seed": 6}), tmp_path / "run")
    record = json.loads(Path("run/run.json").read_text())
    (start,) = record["starts"]
    assert start["git_commit"] == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert (start["versions"]["torch"], start["seeds"]) == (torch.__version__, [5, 6, 5])
    assert record["data_sha256"].keys() == {"train", "validation"}


def test_evaluate_writes_each_input_with_its_gold_and_predicted_label(archives, data, command):
    command("evaluate", archives["basic_classifier"], data / "dev.jsonl", "--predictions-output-file", "out.jsonl")
    written, given = (
        list(map(json.loads, Path(each).read_text().splitlines())) for each in ("out.jsonl", data / "dev.jsonl")
    )
    assert [{"text": each["input"], "label": each["gold"]} for each in written] == given
    assert {each["label"] for each in written} == set(samples.NAMES)


def test_a_bootstrap_interval_is_the_binomial_one_even_for_a_sorted_file(archives, tmp_path):
    (tmp_path / "test.jsonl").write_text(
        "".join(f'{{"text": "Oslo", "label": "{each}"}}\n' for each in ["LOC"] * 480 + ["PER"] * 120)
    )
    metrics = evaluate_archive(load_archive(archives["basic_classifier"]), tmp_path / "test.jsonl", bootstrap=400)
    half = 1.96 * math.sqrt(0.8 * 0.2 / 600)
    assert metrics["confidence_intervals"]["accuracy"] == pytest.approx([0.8 - half, 0.8 + half], abs=0.008)


def test_diff_and_print_results(archives, command):
    save_weights({"a.same": torch.ones(2), "a.moved": torch.ones(4), "a.gone": torch.ones(1)}, "one.safetensors")
    torch.save({"same": torch.ones(2), "moved": torch.full([4], 3.0), "new": torch.ones(1)}, "two.th")
    assert sorted(
        command("diff", "one.safetensors", "two.th", "--strip-prefix-1", "a.", "--scale", 2).splitlines()
    ) == [
        " same, shape = (2,)",
        "!moved, shape = (4,), distance = 4",
        "+new, shape = (1,)",
        "-gone, shape = (1,)",
    ]
    assert "-crf.transitions" in command("diff", archives["crf_tagger"], archives["simple_tagger"])
    rows = list(
        csv.reader(
            command(
                "print-results", archives["crf_tagger"].parents[1], "-k", "epoch", "validation_accuracy3"
            ).splitlines()
        )
    )
    assert rows[0] == ["model_run", "epoch", "validation_accuracy3"]
    assert [(row[1], row[2] == "N/A") for row in rows[1:]] == [("11", True), ("11", False), ("11", False)]


def test_a_misspelt_space_is_refused_before_any_trial(data, tmp_path):
    with pytest.raises(ConfigurationError, match="Did you mean lr"):
        sweep(samples.config(data), {"trainer.optimizer.rl": [0.1]}, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_failed_trial_does_not_end_a_sweep_and_a_hopeless_one_is_pruned(data, tmp_path):
    good, hopeless = ({"optimizer": {"lr": rate}, "num_epochs": epochs} for rate, epochs in ((0.05, 3), (1e-9, 300)))
    space = {"trainer": [good | {"no_grad": ["no_such"]}, *(good | {"patience": 5 + n} for n in range(3)), hopeless]}
    result = sweep(samples.config(data), space, tmp_path, prune=True)
    assert (result["fail"], result["complete"], result["pruned"]) == (1, 3, 1)
    assert "no_such" in (tmp_path / "trial_0/errors.log").read_text()


def test_a_killed_sweep_goes_on_with_the_same_trial(data, command):
    samples.config(data, overrides={"trainer.num_epochs": 12}).to_file("config.json")
    Path("space.json").write_text('{"trainer.optimizer.lr": {"low": 0.001, "high": 0.1, "log": true}}')
    arguments = ["sweep", "config.json", "space.json", "-s", "sweep", "--trials", "2"]
    with subprocess.Popen([sys.executable, "-m", "allentrain", *arguments], start_new_session=True) as process:
        while not list(Path("sweep/trial_0/seed_0/checkpoints").glob("step_*[0-9]")):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    first = Path("sweep/trial_0/trial.json").read_text()
    assert command(*arguments)["complete"] == 2
    assert Path("sweep/trial_0/trial.json").read_text() == first != Path("sweep/trial_1/trial.json").read_text()
    assert "Resuming from step" in Path("sweep/trial_0/seed_0/out.log").read_text()
    assert not Path("sweep/trial_2").exists()
