import signal

import pytest
import torch

from allentrain.testing import assert_resumes_exactly, assert_same, repeatable_metrics
from allentrain.training import GradientDescentTrainer, TrainerCallback, TrainingInterrupted
from tests import samples
from tests.ranks import on_ranks

EVERYTHING_ON = {
    "model.dropout": 0.3,
    "trainer.num_gradient_accumulation_steps": 3,
    "trainer.learning_rate_scheduler": {"type": "linear_with_warmup", "warmup_steps": 2},
    "trainer.moving_average": {"decay": 0.9},
    "trainer.grad_norm": 1.0,
    "trainer.gradient_noise": {},
    "trainer.num_epochs": 3,
}
BUCKETS = {"batch_sampler": {"type": "bucket", "batch_size": 4}}
VARIATIONS = {
    "plateau and patience": {
        "trainer.optimizer": {"type": "sgd", "lr": 30.0, "momentum": 0.9},
        "trainer.learning_rate_scheduler": {"type": "reduce_on_plateau", "mode": "max", "patience": 0},
        "trainer.validation_schedule": {"every_steps": 2, "at_start": True},
        "trainer.patience": 3,
    },
    "stopped inside an epoch": {"trainer.max_steps": 5, "data_loader": BUCKETS},
    "epochs across passes": {"data_loader.batches_per_epoch": 5},
    "no validation": {"validation_data_path": None, "trainer.num_epochs": 2},
    "momentum schedule": {
        "trainer.optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9},
        "trainer.momentum_scheduler": {"type": "inverted_triangular", "cool_down": 1, "warm_up": 2},
        "trainer.learning_rate_scheduler": {"type": "exponential", "gamma": 0.5},
    },
    "loss scale": {
        "trainer.precision": "fp16",
        "model.seq2vec_encoder": {"type": "boe", "embedding_dim": 10},
    },
}


@pytest.mark.parametrize("model", ["basic_classifier", "crf_tagger"])
def test_resume_matches_unbroken_run(data, tmp_path, model):
    assert assert_resumes_exactly(samples.config(data, model, EVERYTHING_ON), tmp_path) == 9


@pytest.mark.parametrize("name", VARIATIONS)
def test_resume_matches_unbroken_run_with(data, tmp_path, name):
    params = samples.config(data, overrides=EVERYTHING_ON).with_overrides(VARIATIONS[name])
    assert assert_resumes_exactly(params, tmp_path) >= 5


def test_resume_matches_unbroken_run_on_two_ranks(data, tmp_path):
    params = samples.config(data, overrides=EVERYTHING_ON | {"trainer.engine": "ddp"})
    assert on_ranks(2, assert_resumes_exactly, params, tmp_path) == [6, 6]


class Counting(GradientDescentTrainer):
    """Each step's loss is scaled by the number of steps that this object has seen."""

    seen = 0

    def compute_loss(self, batch):
        self.seen += 1
        loss = super().compute_loss(batch)
        loss.value = loss.value * self.seen
        return loss


class CountingAndTracking(Counting):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.track("seen", self)

    def state_dict(self):
        return {"seen": self.seen}

    def load_state_dict(self, state):
        self.seen = state["seen"]


class Forgetful(GradientDescentTrainer):
    def prepare(self, reset=()):
        pass


def line(trainer):
    return lambda run: samples.line_trainer([1, 2, 3], trainer=trainer, serialization_dir=run, num_epochs=2)


def test_the_check_fails_for_state_that_is_not_tracked(tmp_path):
    with pytest.raises(AssertionError, match=r"After resuming from step_1, result\['last weights'\]\['weight'\]"):
        assert_resumes_exactly(line(Counting), tmp_path)


def test_the_check_passes_once_that_state_is_tracked(tmp_path):
    assert assert_resumes_exactly(line(CountingAndTracking), tmp_path) == 6


def test_the_check_fails_for_a_trainer_that_starts_over(tmp_path):
    with pytest.raises(AssertionError, match="started over, and did not resume from step_2"):
        assert_resumes_exactly(line(Forgetful), tmp_path)


def test_the_check_does_not_trust_the_runs_of_an_earlier_one(tmp_path):
    assert_resumes_exactly(line(GradientDescentTrainer), tmp_path)
    with pytest.raises(FileExistsError):
        assert_resumes_exactly(line(Counting), tmp_path)


def test_assert_same_sees_the_last_bit():
    one = torch.ones(2)
    assert_same({"a": [one, 1]}, {"a": [one.clone(), 1]})
    for other in ([torch.nextafter(one, one + 1), 1], [one, 2], [one]):
        with pytest.raises(AssertionError, match=r"result\['a'\]"):
            assert_same({"a": other}, {"a": [one, 1]})


class SignalAt(TrainerCallback):
    """Sends this process a signal at the hook call of that number. Its own state must survive that too."""

    def __init__(self, number=None):
        super().__init__()
        self.number, self.calls, self.trail = number, 0, []

    def hear(self, hook):
        self.trail.append(hook)
        self.calls += 1
        if self.calls == self.number:
            signal.raise_signal(signal.SIGTERM)

    def on_epoch_start(self, trainer):
        self.hear("epoch start")

    def on_batch(self, trainer, *args, is_training, **kwargs):
        self.hear("step" if is_training else "validation batch")

    def on_validation_start(self, trainer):
        self.hear("validation start")

    def on_validation_end(self, trainer, metrics):
        self.hear("validation end")

    def on_epoch(self, trainer, *args, **kwargs):
        self.hear("epoch")

    def state_dict(self):
        return {"trail": self.trail}

    def load_state_dict(self, state):
        self.trail = state["trail"]


def test_a_signal_at_any_moment_is_resumed_exactly(data, tmp_path):
    settings = {"trainer.num_epochs": 2, "trainer.validation_schedule": {"every_steps": 4}}
    params = samples.config(data, overrides=EVERYTHING_ON | settings)

    def train(run, callback):
        trainer = samples.build_trainer(params, tmp_path / run)
        trainer.callbacks.append(callback)
        (tmp_path / run).mkdir(exist_ok=True)
        metrics = trainer.train()
        return repeatable_metrics(metrics), trainer.model.state_dict(), callback.trail

    expected = train("unbroken", SignalAt())
    assert len(expected[2]) == 20
    for number in range(1, 21):
        with pytest.raises(TrainingInterrupted):
            train(str(number), SignalAt(number))
        assert_same(train(str(number), SignalAt()), expected, f"after a signal at {expected[2][:number]}")
