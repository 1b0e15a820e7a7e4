import csv
import math

import pytest

from allentrain.common import Params
from allentrain.experiments import evaluate_archive, reader_for
from allentrain.models import load_archive
from allentrain.predictors import Predictor, predict_file
from tests import samples


def trained(name, run, overrides):
    params = Params.from_file(samples.ROOT / f"training_config/{name}.jsonnet", overrides)
    return samples.train(params, run)[1], load_archive(run)


@pytest.mark.parametrize(
    ("name", "score"), [("sample_classifier", "accuracy"), ("sample_tagger", "f1-measure-overall")]
)
def test_the_demo_s_configs_learn(tmp_path, monkeypatch, name, score):
    monkeypatch.chdir(samples.ROOT)
    assert trained(name, tmp_path, {})[0][f"best_validation_{score}"] > 0.8


CONFIGS = sorted(path.stem for path in (samples.ROOT / "training_config").glob("*.jsonnet"))
TINY_MODELS = {
    "wnut17_roberta": ("roberta", 768, 64),
    "t5": ("t5",),
    "shakespeare_gpt2": ("gpt2", 16, 128),
    "question_answering": ("distilbert", 16, 384),
}


TEXT = "Is it cold in Oslo?"
ANY_INPUT = {"text": TEXT, "context": TEXT, "hypothesis": TEXT, "seed": 1}


@pytest.fixture(params=CONFIGS)
def name(request, monkeypatch, tiny):
    """That of each config, which then needs no download."""
    name = request.param
    monkeypatch.chdir(samples.ROOT)
    path = samples.ROOT / f"training_config/{name}.jsonnet"
    if "https://" in str(Params.from_file(path)):
        monkeypatch.setenv("PUBLIC_DATA", str(request.getfixturevalue("shared") / "data"))
    if "fine_tuning" in path.read_text():
        monkeypatch.setenv("MODEL", tiny(*TINY_MODELS.get(name, ("bert", 384, 64))))
    return name


def test_every_config_trains_saves_loads_and_predicts(name, tmp_path):
    is_reptile = name == "reptile"  # Its tasks are not batches, so it cannot make a trial run.
    metrics, archive = trained(name, tmp_path, {"trainer.max_steps": 2} if is_reptile else {"debug.trial_run": True})
    assert math.isfinite(metrics["test_loss" if name == "question_answering" else "validation_loss"])
    assert Predictor.from_archive(archive).predict_json(ANY_INPUT)


@pytest.mark.gpu
def test_every_config_makes_several_steps_and_predicts_on_a_gpu(name, tmp_path):
    settings = {"trainer.max_steps": 6, "evaluate_on_test": False}
    if name == "question_answering":  # It only scores a pretrained model.
        settings = {"debug.trial_run": True}
    elif name not in ("reptile", "multitask"):  # A few batches do not hold all of their tasks.
        settings["debug.overfit_batches"] = 3
    metrics, _ = trained(name, tmp_path, settings)
    if name != "question_answering":
        assert metrics["step"] >= 3
        assert math.isfinite(metrics["training_loss"])
        assert metrics["peak_gpu_0_memory_MB"] > 0
    assert Predictor.from_path(tmp_path, cuda_device=0).predict_json(ANY_INPUT)


def test_banking77_trains_from_its_csv_and_both_commands_reproduce_the_score(shared, tmp_path):
    train, test = (str(shared / f"data/banking77/{split}.csv") for split in ("train", "test"))
    metrics, archive = trained(
        "banking77", tmp_path, {"train_data_path": train, "test_data_path": test, "trainer.num_epochs": 2}
    )
    assert evaluate_archive(archive, train, held_out=True)["accuracy"] == metrics["best_validation_accuracy"] > 0.6

    def accuracy(gold, path, reader):
        predictions = predict_file(Predictor.from_archive(archive), path, reader=reader)
        return sum(each["label"] == label for each, label in zip(predictions, gold, strict=True)) / len(gold)

    held_out = reader_for(archive, held_out=True)
    gold = [instance["label"].label for instance in held_out.read(train)]
    assert accuracy(gold, train, held_out) == metrics["best_validation_accuracy"]
    with open(test, newline="", encoding="utf-8") as rows:
        gold = [row["category"] for row in csv.DictReader(rows)]
    assert accuracy(gold, test, reader_for(archive)) == metrics["test_accuracy"]


def test_wnut17_trains_from_its_conll_and_both_commands_reproduce_the_score(shared, tmp_path):
    from seqeval.metrics import accuracy_score, f1_score

    folder = shared / "data/wnut17"
    dev = folder / "emerging.dev.conll"
    paths = {"train_data_path": folder / "wnut17train.conll", "validation_data_path": dev}
    metrics, archive = trained("wnut17", tmp_path, {**paths, "evaluate_on_test": False, "trainer.num_epochs": 3})
    best = metrics["best_validation_f1-measure-overall"]
    assert evaluate_archive(archive, dev)["f1-measure-overall"] == best > 0
    gold = [instance["tags"].labels for instance in archive.dataset_reader.read(dev)]
    tags = [each["tags"] for each in predict_file(Predictor.from_archive(archive), dev, reader=reader_for(archive))]
    assert f1_score(gold, tags) == pytest.approx(best)
    assert accuracy_score(gold, tags) == metrics["best_validation_accuracy"]
