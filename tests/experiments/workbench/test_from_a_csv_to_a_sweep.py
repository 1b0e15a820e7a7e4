import csv
import json
import math
from pathlib import Path

import pytest

from allentrain.models import load_archive
from allentrain.predictors import Predictor


def test_banking77_goes_through_every_command(shared, command):
    source = shared / "data/banking77/train.csv"
    assert command("init", source) == "config.jsonnet\n"
    assert 'label_column: "category"' in Path("config.jsonnet").read_text()

    checked = command("check", "config.jsonnet")
    train, validation = checked["splits"].values()
    assert train["instances"] + validation["instances"] == 10_003
    assert len(train["labels"]["labels"]) == 77
    assert train["unknown_rate"]["tokens"] == 0 < validation["unknown_rate"]["tokens"] < 0.05
    assert checked["first_loss"] == pytest.approx(math.log(77), abs=0.05)

    brief = ["-o", '{"trainer.num_epochs": 2}']
    metrics = command("train", "config.jsonnet", "-s", "run", *brief)
    assert metrics["best_validation_accuracy"] > 0.75

    page = Path(command("report", "run").strip()).read_text()
    assert page.count("card_arrival") >= 3
    assert f"{metrics['best_validation_accuracy']:.4g}" in page

    with source.open(newline="") as old, open("new.csv", "w", newline="") as new:
        rows = list(csv.reader(old))
        csv.writer(new).writerows(rows[:1] + rows[1::10] + [[f"Can I insure my zebra {n}?", "pets"] for n in range(30)])
    command("fine-tune", "run", "new.csv", "-s", "untouched", "-o", '{"trainer": "no_op"}')
    old, grown = (load_archive(each).model.state_dict() for each in ("run", "untouched"))
    assert grown["_classification_layer.bias"].shape == (78,)
    assert all(grown[name][: len(each)].equal(each) and len(grown[name]) > len(each) for name, each in old.items())
    command(
        "fine-tune",
        "run",
        "new.csv",
        "-s",
        "tuned",
        "-o",
        '{"trainer.num_epochs": 8, "trainer.validation_metric": "-loss"}',
    )
    Path("run").rename("gone")
    predictor = Predictor.from_path("tuned/model.tar.gz")
    assert [predictor.predict(text)["label"] for text in ("insure a zebra", rows[2][0])] == ["pets", rows[2][1]]

    Path("space.jsonnet").write_text("{'trainer.optimizer.lr': [1e-6, 0.01]}")
    best = command(
        "sweep",
        "config.jsonnet",
        "space.jsonnet",
        "-s",
        "sweep",
        "--seeds",
        2,
        "--workers",
        2,
        "-o",
        '{"trainer.num_epochs": 1}',
    )
    assert best["overrides"] == {"trainer.optimizer.lr": 0.01}

    ranked = command("compare", "sweep", "--format", "json")
    assert [row["config"] for row in ranked] == [{"trainer.optimizer.lr": each} for each in (0.01, 1e-6)]
    scores = [
        json.loads(Path(each, "metrics.json").read_text())["best_validation_accuracy"] for each in ranked[0]["runs"]
    ]
    expected = {"mean": best["score"], "stdev": abs(scores[0] - scores[1]) / 2**0.5}
    assert ranked[0]["metrics"]["best_validation_accuracy"] == pytest.approx(expected)
    assert expected["stdev"] > 0
    assert command("compare", "sweep").splitlines()[1].startswith("sweep/trial_1  2")
