import math
from itertools import pairwise

import pytest
import torch
from pytest import approx

from allentrain.common.checks import ConfigurationError
from allentrain.training import GradientDescentTrainer, TrainerCallback
from allentrain.training.learning_rate_schedulers import LearningRateScheduler
from tests.samples import Line
from tests.training.recording import BY_LAYER, EVERY_STEP, Layers, as_if_killed, batches, build, record

LINEAR = {"type": "linear_with_warmup", "warmup_steps": 0}
HALVING = {"type": "exponential", "gamma": 0.5}
PLATEAU = {"type": "reduce_on_plateau", "factor": 0.5, "patience": 0}
UNFREEZING = {"type": "slanted_triangular", "gradual_unfreezing": True, "cut_frac": 0.5}
MOMENTUM = {"type": "inverted_triangular", "cool_down": 1, "warm_up": 2, "ratio": 4}


def combined(*phases):
    return {"type": "combined", "schedulers": list(phases)}


def rates(schedule, steps=4, **settings):
    """The rates as the weight felt them: each gradient is 1."""
    run = record([[1]] * steps, learning_rate_scheduler=schedule, **settings)
    moves = [before - after for (before,), (after,) in pairwise([[0], *run.weights])]
    assert run.rates() == approx(moves, abs=1e-6)
    return run.rates()


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"type": "linear_with_warmup", "warmup_steps": 2}, [0.5, 1, 0.5, 0]),
        ({"type": "linear_with_warmup", "warmup_steps": 0.5}, [0.5, 1, 0.5, 0]),
        ({"type": "constant_with_warmup", "num_warmup_steps": 2}, [0, 0.5, 1, 1]),
        ({"type": "cosine_with_warmup", "num_warmup_steps": 0.25}, [0, 1, 0.75, 0.25]),
        ({"type": "cosine_with_warmup", "num_warmup_steps": 0, "num_training_steps": 2}, [1, 0.5, 0, 0]),
        ({"type": "cosine_hard_restarts_with_warmup", "num_warmup_steps": 0, "num_cycles": 2}, [1, 0.5, 1, 0.5]),
        ({"type": "noam", "model_size": 4, "warmup_steps": 1}, [0.5 / math.sqrt(step) for step in (1, 2, 3, 4)]),
        ({**LINEAR, "last_epoch": 0}, [0.5, 0.25, 0, 0]),
        ({**HALVING, "last_epoch": 1}, [0.25] * 4),
    ],
)
def test_updates_use_the_curve_from_its_first_value(schedule, expected):
    assert rates(schedule) == approx(expected)


@pytest.mark.parametrize(
    ("settings", "total"),
    [
        ({"num_epochs": 2}, 10),
        ({"num_epochs": 2, "num_gradient_accumulation_steps": 2}, 6),
        ({"num_epochs": None, "max_steps": 7}, 7),
        ({"num_epochs": 9, "max_steps": 3}, 3),
        ({"num_epochs": 1, "max_steps": 30}, 5),
    ],
)
def test_the_total_is_worked_out(settings, total):
    assert rates(LINEAR, steps=5, **settings) == approx([1 - step / total for step in range(1, total + 1)])


class Endless:
    def __iter__(self):
        while True:
            yield from batches([1])


def test_a_loader_without_a_length_needs_max_steps():
    config = {"optimizer": {"type": "sgd", "lr": 1}, "learning_rate_scheduler": LINEAR, "cuda_device": -1}
    with pytest.raises(ConfigurationError, match=r"(?s)num_steps_per_epoch cannot be worked out.*max_steps"):
        GradientDescentTrainer.from_params(config, model=Line(), data_loader=Endless())
    trainer = GradientDescentTrainer.from_params(config | {"max_steps": 4}, model=Line(), data_loader=Endless())
    trainer.train()
    assert trainer.model.weight.item() == -(0.75 + 0.5 + 0.25)


def test_validations_drive_the_other_schedules_but_one_at_the_start_does_not():
    schedule = {"every_steps": 2, "at_start": True}
    found = rates(HALVING, steps=6, validation_data_loader=batches([1]), validation_schedule=schedule)
    assert found == [1, 1, 0.5, 0.5, 0.25, 0.25]


class Scored(Line):
    def forward(self, x):
        loss = super().forward(x)["loss"]
        return {"loss": loss, "score": loss}


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize(("metric", "expected"), [("-score", [1, 1, 1, 1]), ("+score", [1, 1, 0.5, 0.25])])
def test_plateau_takes_its_direction_from_the_validation_metric(mode, metric, expected):
    settings = {"validation_data_loader": batches([1]), "validation_metric": metric, "num_epochs": 4}
    assert rates(PLATEAU | {"mode": mode}, steps=1, model=Scored(), **settings) == expected


def test_plateau_takes_a_validation_at_the_start_as_its_baseline():
    settings = {"validation_data_loader": batches([-1]), "validation_schedule": {"at_start": True}, "num_epochs": 3}
    assert rates(PLATEAU, steps=1, **settings) == [1, 0.5, 0.25]


def test_nan_is_a_plateau():
    assert rates(PLATEAU, steps=1, validation_data_loader=batches([math.nan]), num_epochs=3) == [1, 0.5, 0.25]


@pytest.mark.parametrize("schedule", [PLATEAU, combined([1, "constant"], [1, PLATEAU])])
def test_plateau_needs_validation_data(schedule):
    with pytest.raises(ConfigurationError, match="needs validation data"):
        rates(schedule, num_epochs=2)


def test_each_combined_phase_is_fitted_to_its_epochs_and_starts_from_the_last_rate():
    to_half = {"type": "polynomial_decay", "end_learning_rate": 0.5}
    schedule = combined([1, to_half], [2, HALVING], [1, LINEAR], [1, HALVING])
    by_epoch = [[0.75, 0.5], [0.5, 0.5], [0.25, 0.25], [0.125, 0], [1, 1], [1, 1]]
    assert rates(schedule, steps=2, num_epochs=6) == [rate for epoch in by_epoch for rate in epoch]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"learning_rate_scheduler": combined([1, "constant"], [1, {**HALVING, "gamma": 0}])}, "gamma must be above"),
        ({"learning_rate_scheduler": combined([0, "constant"])}, "at least one epoch"),
        ({"learning_rate_scheduler": UNFREEZING}, "parameter_groups"),
        ({"learning_rate_scheduler": {**LINEAR, "warmup_steps": -1}}, "warmup_steps must be 0 or more"),
        ({"momentum_scheduler": MOMENTUM, "optimizer": "adagrad"}, "no momentum"),
    ],
)
def test_a_mistake_is_refused_before_training(settings, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        build([[1]], **settings)


def test_a_bare_torch_schedule_is_refused():
    model = Line()
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    with pytest.raises(ConfigurationError, match="one of allentrain's schedules"):
        GradientDescentTrainer(model, optimizer, learning_rate_scheduler=schedule, cuda_device=-1)


def test_momentum_of_adam_is_its_first_beta():
    run = record([[1]], optimizer={"type": "adam", "betas": [0.8, 0.9]}, momentum_scheduler=MOMENTUM, num_epochs=5)
    assert [group["betas"] for group in run.groups] == [approx((beta, 0.9)) for beta in (0.8, 0.2, 0.5, 0.8, 0.8)]


def moved(run, start=(0, 0, 0)):
    """For each update, which layers it changed."""
    return [[old != new for old, new in zip(*pair, strict=True)] for pair in pairwise([start, *run.weights])]


def test_gradual_unfreezing_adds_a_layer_each_epoch():
    run = record([[1, 1, 1]], Layers(), optimizer=BY_LAYER, learning_rate_scheduler=UNFREEZING, num_epochs=4)
    assert moved(run) == [[False, False, True], [False, True, True], [True, True, True], [True, True, True]]


def test_gradual_unfreezing_leaves_frozen_what_the_config_froze():
    optimizer = BY_LAYER | {"parameter_groups": [[["bottom"], {"requires_grad": False}], [["middle"], {}]]}
    run = record([[1, 1, 1]], Layers(), optimizer=optimizer, learning_rate_scheduler=UNFREEZING, num_epochs=4)
    assert moved(run) == [[False, False, True]] + [[False, True, True]] * 3


def test_layers_thaw_when_their_phase_ends():
    schedule = combined([1, UNFREEZING], [1, "constant"])
    run = record([[1, 1, 1]], Layers(), optimizer=BY_LAYER, learning_rate_scheduler=schedule, num_epochs=2)
    assert moved(run) == [[False, False, True], [True, True, True]]


@LearningRateScheduler.register("test_harmonic")
class Harmonic(LearningRateScheduler):
    """Written as for AllenNLP, with no code to save its state."""

    def get_values(self):
        return [base / (self.last_epoch + 2) for base in self.base_values]


SCHEDULES = [
    "test_harmonic",
    {"type": "constant_with_warmup", "num_warmup_steps": 3},
    {"type": "cosine", "t_initial": 2, "eta_mul": 0.5},
    {"type": "cosine_hard_restarts_with_warmup", "num_warmup_steps": 1, "num_cycles": 2},
    {"type": "cosine_with_warmup", "num_warmup_steps": 2},
    {"type": "exponential", "gamma": 0.7},
    {"type": "linear_with_warmup", "warmup_steps": 2},
    {"type": "multi_step", "milestones": [1, 3]},
    {"type": "noam", "model_size": 3, "warmup_steps": 3},
    {"type": "polynomial_decay", "power": 2},
    {"type": "step", "step_size": 2},
    PLATEAU | {"cooldown": 1},
    UNFREEZING | {"discriminative_fine_tuning": True},
    UNFREEZING | {"num_steps_per_epoch": 7},
    combined([1, UNFREEZING], [2, PLATEAU]),
    combined([2, {"type": "exponential", "gamma": 0.7}], [2, LINEAR]),
]


def saved_run(folder, schedule, **settings):
    """4 epochs of 2 steps, in which validation only gets worse."""
    defaults = {
        "optimizer": BY_LAYER | {"momentum": 0.9},
        "momentum_scheduler": MOMENTUM,
        "num_epochs": 4,
        "checkpointer": EVERY_STEP,
        "validation_data_loader": batches([-1, -1, -1]),
    }
    settings = defaults | settings
    return record(
        [[1, 2, 3]] * 2, Layers(), learning_rate_scheduler=schedule, serialization_dir=str(folder), **settings
    )


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_every_schedule_resumes_exactly(schedule, tmp_path):
    unbroken = saved_run(tmp_path, schedule)
    assert len(set(unbroken.rates())) > 1
    for step in range(1, 8):
        resumed = saved_run(as_if_killed(tmp_path, step, tmp_path / str(step)), schedule, checkpointer={})
        assert resumed.weights == unbroken.weights[step:]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_an_extended_run_joins_the_curve_of_the_longer_run(schedule, tmp_path):
    longer = saved_run(tmp_path / "longer", schedule, checkpointer=None)
    saved_run(tmp_path / "run", schedule, num_epochs=2, checkpointer={})
    assert saved_run(tmp_path / "run", schedule, checkpointer={}).groups == longer.groups[4:]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_reset_schedules_span_the_rest_of_the_run_and_resume_from_there(schedule, tmp_path):
    fresh = saved_run(tmp_path / "fresh", schedule, num_epochs=3, checkpointer=None)
    saved_run(tmp_path / "run", HALVING, num_epochs=1)
    reset = saved_run(tmp_path / "run", schedule, reset=["schedules"])
    assert (reset.rates(), [group["momentum"] for group in reset.groups]) == (
        fresh.rates(),
        [group["momentum"] for group in fresh.groups],
    )
    resumed = saved_run(as_if_killed(tmp_path / "run", 5, tmp_path / "resumed"), schedule, checkpointer={})
    assert resumed.weights == reset.weights[3:]


@pytest.mark.parametrize("schedule", [each for each in SCHEDULES if "noam" not in str(each)], ids=str)
def test_a_reset_optimizer_takes_its_new_rate_at_the_schedules_position(schedule, tmp_path):
    unbroken = saved_run(tmp_path, schedule)
    optimizer = BY_LAYER | {"lr": 3.0, "momentum": 0.9}
    folder = as_if_killed(tmp_path, 5, tmp_path / "reset")
    reset = saved_run(folder, schedule, optimizer=optimizer, reset=["optimizer"], checkpointer={})
    assert reset.rates() == approx([3 * rate for rate in unbroken.rates()[5:]])
    # The first step has no momentum behind it.
    assert unbroken.weights[4][0] - reset.weights[0][0] == approx(reset.rates()[0], abs=1e-5)


def test_dropping_an_unfreezing_schedule_thaws_its_layers_and_restores_the_rate(tmp_path):
    first = saved_run(tmp_path, UNFREEZING, num_epochs=1)
    with pytest.raises(ConfigurationError, match="--reset schedules"):
        saved_run(tmp_path, None)
    reset = saved_run(tmp_path, None, reset=["schedules"], num_epochs=2)
    assert moved(reset, first.weights[-1]) == [[True, True, True]] * 2
    assert reset.rates() == [1, 1]


class Rehearsing(GradientDescentTrainer):
    def train_step(self, group):
        with self.scratch():
            self.optimize(self.compute_loss, group)
        super().train_step(group)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_scratch_updates_leave_the_schedules_where_they_were(schedule, tmp_path):
    plain = saved_run(tmp_path, schedule, checkpointer=None)
    assert saved_run(tmp_path, schedule, checkpointer=None, trainer=Rehearsing).weights[1::2] == plain.weights


def test_callbacks_see_the_rate_that_was_used():
    class Watcher(TrainerCallback):
        def on_batch(self, trainer, *arguments, **options):
            seen.append(trainer.optimizer.param_groups[0]["lr"])

    seen = []
    assert rates(LINEAR, callbacks=[Watcher()]) == seen
