import json
import math
import random

import numpy as np
import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.evaluation import evaluate
from allentrain.testing import assert_same
from allentrain.training import GradientDescentTrainer
from tests import samples
from tests.training.scripted import ONE_BATCH, Scripted, scripted


@pytest.mark.parametrize(
    ("schedule", "steps"),
    [
        ({}, [6, 12, 18, 24]),
        ({"at_start": True}, [0, 6, 12, 18, 24]),
        ({"every_steps": 5}, [5, 10, 15, 20, 24]),
        ({"every_steps": 6}, [6, 12, 18, 24]),
        ({"every_steps": 100}, [24]),
        ({"every_epochs": 0.5}, [3, 6, 9, 12, 15, 18, 21, 24]),
        ({"every_epochs": 0.4}, [3, 5, 6, 9, 11, 12, 15, 17, 18, 21, 23, 24]),
        ({"every_epochs": 0.01}, list(range(1, 25))),
        ({"every_epochs": 3}, [18, 24]),
        ({"every_steps": 10, "every_epochs": 2}, [10, 12, 20, 24]),
        ({"after_epochs": 3}, [18, 24]),
        ({"after_epochs": 1, "every_epochs": 2}, [6, 18, 24]),
        ({"after_steps": 13}, [18, 24]),
        ({"after_steps": 11, "every_steps": 5, "at_start": True}, [0, 15, 20, 24]),
        ({"after_epochs": 9}, [24]),
    ],
)
def test_validation_follows_its_schedule(schedule, steps):
    trainer, watcher = scripted(6, num_epochs=4, validation_schedule=schedule)
    trainer.train()
    assert watcher.validated == steps


def test_a_fraction_of_an_epoch_counts_steps_and_not_batches():
    trainer, watcher = scripted(8, validation_schedule={"every_epochs": 0.5}, num_gradient_accumulation_steps=2)
    trainer.train()
    assert watcher.validated == [2, 4]


@pytest.mark.parametrize("schedule", [{"every_steps": 0}, {"every_epochs": 1.5}, {"after_epochs": -1}])
def test_a_senseless_schedule_is_refused_by_name(schedule):
    with pytest.raises(ConfigurationError, match=next(iter(schedule))):
        scripted(validation_schedule=schedule)


def test_validations_inside_an_epoch_drive_patience_and_the_best_model():
    trainer, watcher = scripted(20, {2: 1, 4: 0, 6: 3, 8: 2}, validation_schedule={"every_steps": 2}, patience=2)
    metrics = trainer.train()
    assert watcher.validated == [2, 4, 6, 8, 10]
    assert (metrics["best_step"], metrics["best_validation_score"], metrics["validation_score"]) == (6, 3, 0)
    assert trainer.model.weight.item() == -6


def test_validations_inside_an_epoch_drive_a_plateau_schedule():
    plateau = {"type": "reduce_on_plateau", "mode": "max", "patience": 0, "factor": 0.5}
    trainer, watcher = scripted(
        8, {2: 1, 4: 2}, validation_schedule={"every_steps": 2}, learning_rate_scheduler=plateau
    )
    trainer.train()
    assert watcher.rates == [1] * 6 + [0.5] * 2


def test_patience_counts_validations_and_not_epochs():
    trainer, _ = scripted(1, {3: 1}, num_epochs=20, validation_schedule={"every_epochs": 3}, patience=2)
    assert trainer.train()["step"] == 9


def test_the_first_weights_are_kept_if_training_only_makes_them_worse():
    trainer, _ = scripted(scores={0: 1}, validation_schedule={"at_start": True})
    assert trainer.train()["best_step"] == 0
    assert trainer.model.weight.item() == 0


@pytest.mark.parametrize("sign", "+-")
def test_nan_is_never_the_best_score(sign):
    trainer, _ = scripted(1, {1: math.nan, 2: 5, 3: math.nan}, num_epochs=3, validation_metric=f"{sign}score")
    assert trainer.train()["best_step"] == 2


@pytest.mark.parametrize(("metric", "best"), [("+score", 3), ("-steps", 1), (["+score", "-steps"], 2)])
def test_several_metrics_are_summed_with_their_signs(metric, best):
    trainer, _ = scripted(1, {1: 1, 2: 5, 3: 5.5}, num_epochs=3, validation_metric=metric)
    assert trainer.train()["best_step"] == best


@pytest.mark.parametrize(
    ("metric", "scores", "message"),
    [("+scor", {}, "Did you mean score"), ("score", {}, r"must start with \+"), ("+score", {0: [1, 2]}, "a number")],
)
def test_a_wrong_metric_is_found_before_the_first_step(metric, scores, message):
    with pytest.raises(ConfigurationError, match=message):
        trainer, _ = scripted(scores=scores, validation_metric=metric)
        trainer.prepare()


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def several_sets(data, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    settings = {
        "validation_sets": {"news": str(data / "test.jsonl")},
        "test_data_path": str(data / "test.jsonl"),
        "test_sets": {"web": str(data / "dev.jsonl")},
        "evaluate_on_test": True,
        "write_predictions": True,
        "trainer.validation_metric": "-news_loss",
    }
    return run, samples.train(samples.config(data, overrides=settings), run)[1]


def test_each_named_set_is_scored_on_its_own(several_sets):
    _, metrics = several_sets
    # The same two files serve in opposite roles, so each score has a twin.
    assert metrics["best_validation_news_loss"] == pytest.approx(metrics["test_loss"])
    assert metrics["best_validation_loss"] == pytest.approx(metrics["test_web_loss"])
    assert metrics["test_loss"] != pytest.approx(metrics["test_web_loss"])


def test_predictions_are_written_for_each_set_and_epoch_in_the_order_of_the_data(several_sets, data):
    run, _ = several_sets
    reports = [json.loads((run / name).read_text()) for name in ("metrics_epoch_0.json", "metrics.json")]
    files = {
        "validation_epoch_0_step_8": ("dev", reports[0]["validation_accuracy"]),
        "validation_epoch_1_step_16": ("dev", reports[1]["validation_accuracy"]),
        "validation_news_epoch_0_step_8": ("test", reports[0]["validation_news_accuracy"]),
        "validation_news_epoch_1_step_16": ("test", reports[1]["validation_news_accuracy"]),
        "test": ("test", reports[1]["test_accuracy"]),
        "test_web": ("dev", reports[1]["test_web_accuracy"]),
    }
    assert {path.stem for path in (run / "predictions").iterdir()} == set(files)
    for name, (split, accuracy) in files.items():
        pairs = zip(lines(run / "predictions" / f"{name}.jsonl"), lines(data / f"{split}.jsonl"), strict=True)
        assert np.mean([predicted["label"] == gold["label"] for predicted, gold in pairs]) == pytest.approx(accuracy)


@pytest.mark.parametrize(("settings", "files"), [({}, 0), ({"trainer.write_predictions": True}, 1)])
def test_predictions_are_written_only_if_asked(data, tmp_path, settings, files):
    samples.train(samples.config(data, overrides={"trainer.max_steps": 1, **settings}), tmp_path)
    assert len(list(tmp_path.glob("predictions/*"))) == files


def test_the_reported_best_score_is_that_of_the_weights_that_are_kept(data):
    settings = {"trainer.validation_schedule": {"every_steps": 1}, "trainer.optimizer.lr": 1.0}
    trainer = samples.build_trainer(
        samples.config(data, overrides=settings | {"validation_data_path": str(data / "contrary.jsonl")})
    )
    metrics = trainer.train()
    assert metrics["best_step"] < metrics["step"]
    assert evaluate(trainer.model, trainer.validator.loaders[""])["loss"] == metrics["best_validation_loss"]


class Noisy(Scripted):
    """Draws from every global generator in both modes, and has a frozen part that is kept in evaluation mode."""

    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(1)
        self.frozen = torch.nn.BatchNorm1d(1).requires_grad_(False).eval()
        self.modes = set()

    def forward(self, x):
        self.modes.add((self.training, self.norm.training, self.frozen.training))
        x = self.frozen(self.norm(torch.randn(3, 1)) + x) + random.random() + np.random.random()
        return super().forward(x)


def test_validating_changes_neither_the_training_randomness_nor_any_mode():
    def train(**settings):
        trainer = samples.line_trainer([1, 2, 3], Noisy(), num_epochs=2, seed=5, **settings)
        return trainer.train(), trainer.model

    expected_metrics, expected = train()
    schedule = {"every_steps": 1, "at_start": True}
    metrics, model = train(validation_data_loader=ONE_BATCH, validation_schedule=schedule, validation_metric="+steps")
    assert metrics["best_step"] == 6
    assert metrics["training_loss"] == expected_metrics["training_loss"]
    assert_same(model.state_dict(), expected.state_dict())
    assert model.modes == {(True, True, False), (False, False, False)}
    assert model.frozen.num_batches_tracked == 0


def test_validating_inside_an_epoch_leaves_the_training_metrics_alone(data, tmp_path):
    def training_metrics(name, schedule):
        settings = {"model.dropout": 0.3, "trainer.validation_schedule": schedule}
        _, metrics = samples.train(samples.config(data, overrides=settings), tmp_path / name)
        return metrics["training_loss"], metrics["training_accuracy"]

    assert training_metrics("often", {"every_steps": 3}) == training_metrics("rarely", {"every_epochs": 2})


def test_numpy_scores_of_a_custom_validation_are_saved(tmp_path):
    class Custom(GradientDescentTrainer):
        def validate(self):
            return {"score": np.float32(0.5)}

    scripted(trainer=Custom, serialization_dir=tmp_path)[0].train()
    assert scripted(trainer=Custom, serialization_dir=tmp_path)[0].train()["best_validation_score"] == 0.5
