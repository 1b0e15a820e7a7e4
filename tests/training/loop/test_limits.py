from itertools import count

import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.testing import assert_resumes_exactly
from allentrain.training import GradientDescentTrainer
from tests import samples
from tests.training.scripted import ONE_BATCH, Watcher, pass_seconds, scripted

HOUR = 3600


@pytest.mark.parametrize(
    ("limits", "steps", "last_epoch"),
    [
        ({"num_epochs": 3}, 12, 2),
        ({"num_epochs": None}, 80, 19),
        ({"num_epochs": None, "max_steps": 6}, 6, 1),
        ({"num_epochs": None, "max_steps": 8}, 8, 1),
        ({"num_epochs": None, "max_steps": 90}, 90, 22),
        ({"num_epochs": 1, "max_steps": 6}, 4, 0),
        ({"num_epochs": 2, "max_steps": 3}, 3, 0),
        ({"num_epochs": 2, "min_epochs": 5}, 8, 1),
    ],
)
def test_training_ends_at_the_first_maximum_and_validates_there(limits, steps, last_epoch):
    trainer, watcher = scripted(**limits)
    metrics = trainer.train()
    assert watcher.steps == list(range(1, steps + 1))
    assert (metrics["step"], metrics["epoch"], metrics["validation_steps"]) == (steps, last_epoch, steps)


def test_no_epochs_make_no_update():
    trainer, watcher = scripted(num_epochs=0)
    trainer.train()
    assert not watcher.steps
    assert trainer.model.weight.item() == 0


def test_a_time_limit_ends_training_at_the_next_step():
    actions = dict.fromkeys([2, 6], pass_seconds(HOUR))
    trainer, watcher = scripted(num_epochs=None, max_seconds=2 * HOUR, actions=actions)
    assert trainer.train()["step"] == 6
    assert watcher.validated == [4, 6]


def test_the_time_limit_runs_on_the_real_clock():
    trainer, _ = scripted(num_epochs=None, max_seconds=0.05)
    trainer.train()
    assert trainer.progress.seconds >= 0.05


def test_time_is_counted_over_all_resumes(tmp_path):
    settings = {"serialization_dir": tmp_path, "num_epochs": None, "max_seconds": 2 * HOUR}
    scripted(max_steps=3, actions={1: pass_seconds(HOUR)}, **settings)[0].train()
    trainer, watcher = scripted(actions={5: pass_seconds(HOUR)}, **settings)
    assert trainer.train()["training_duration"].startswith("2:")
    assert watcher.steps == [4, 5]


@pytest.mark.parametrize(
    ("minimums", "steps"),
    [({}, 8), ({"min_epochs": 4}, 16), ({"min_steps": 10}, 10), ({"min_epochs": 3, "min_steps": 14}, 14)],
)
def test_patience_waits_for_the_minimums(minimums, steps):
    trainer, _ = scripted(scores={4: 1}, num_epochs=10, patience=1, **minimums)
    metrics = trainer.train()
    assert (metrics["step"], metrics["best_step"]) == (steps, 4)


def test_an_improvement_before_the_minimum_renews_patience():
    trainer, _ = scripted(scores={4: 1, 16: 2}, num_epochs=10, patience=1, min_epochs=4)
    assert trainer.train()["step"] == 20


class Endless:
    def __iter__(self):
        return ({"x": torch.randn(2, 1) + number} for number in count())


def endless_trainer(run=None, **settings):
    settings = {"optimizer": {"type": "sgd", "lr": 0.1}, "max_steps": 7, "cuda_device": -1, "seed": 1} | settings
    return GradientDescentTrainer.from_params(
        settings, model=samples.Line(), data_loader=Endless(), validation_data_loader=ONE_BATCH, serialization_dir=run
    )


def test_an_endless_loader_trains_by_steps_under_a_schedule():
    schedule = {"type": "linear_with_warmup", "warmup_steps": 1}
    trainer = endless_trainer(validation_schedule={"every_steps": 3}, learning_rate_scheduler=schedule)
    trainer.callbacks.append(watcher := Watcher())
    assert trainer.train()["step"] == 7
    assert watcher.validated == [3, 6, 7]
    assert watcher.rates[1:] == sorted(set(watcher.rates[1:]), reverse=True)
    assert watcher.rates[-1] < 0.02


def test_an_endless_loader_that_draws_random_numbers_resumes_exactly(tmp_path):
    assert assert_resumes_exactly(endless_trainer, tmp_path) == 7


def test_an_endless_loader_has_no_fraction_of_an_epoch():
    with pytest.raises(ConfigurationError, match="no length, so validate by every_steps"):
        endless_trainer(validation_schedule={"every_epochs": 0.5})


@pytest.mark.parametrize(
    "limit", [{"num_epochs": -1}, {"max_steps": 0}, {"max_seconds": -5}, {"min_steps": -1}, {"patience": 0}]
)
def test_a_senseless_limit_is_refused_by_name(limit):
    with pytest.raises(ConfigurationError, match=next(iter(limit))):
        scripted(**limit)
