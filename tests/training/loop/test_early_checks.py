"""Mistakes are found as soon as they can be known, and looking for them changes nothing."""

import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.experiments import train_model
from allentrain.models import Model
from allentrain.training import GradientDescentTrainer
from allentrain.training.updates.optimization import Optimization
from allentrain.training.validation.validator import Validator
from tests import samples
from tests.training.scripted import ONE_BATCH, scripted

SPARSE = {"model.text_field_embedder.token_embedders.tokens.sparse": True}


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        (SPARSE, "has a sparse gradient"),
        ({"trainer.optimizer.type": "sparse_adam"}, "has a dense gradient"),
        ({"data_loader.batch_size": 99, "data_loader.drop_last": True}, "no batches"),
    ],
)
def test_force_and_dry_run_find_a_mistake_of_the_first_step_and_lose_nothing(data, tmp_path, overrides, complaint):
    train_model(samples.config(data, overrides={"trainer.max_steps": 1}), tmp_path)
    archive = (tmp_path / "model.tar.gz").read_bytes()
    for dry_run in (True, False):
        with pytest.raises(ConfigurationError, match=complaint):
            train_model(samples.config(data, overrides=overrides), tmp_path, force=True, dry_run=dry_run)
    assert (tmp_path / "model.tar.gz").read_bytes() == archive


def test_a_reset_to_an_unfit_optimizer_leaves_the_checkpoint_as_it_was(data, tmp_path):
    settings = SPARSE | {"trainer.max_steps": 2}
    train_model(samples.config(data, overrides=settings | {"trainer.optimizer.type": "sgd"}), tmp_path)
    state = tmp_path / "checkpoints" / "step_2" / "state.pt"
    before = state.read_bytes()
    with pytest.raises(ConfigurationError, match="has a sparse gradient"):
        train_model(samples.config(data, overrides=settings), tmp_path, recover=True, reset=["optimizer"])
    assert state.read_bytes() == before


class TiedTable(Model):
    """The table is also the output layer, so its gradient is dense after all."""

    def __init__(self):
        super().__init__(Vocabulary())
        self.table = torch.nn.Embedding.from_pretrained(torch.linspace(-1, 1, 8).view(4, 2), False, sparse=True)
        self.norm = torch.nn.BatchNorm1d(2)

    def forward(self, x):
        vectors = torch.nn.functional.dropout(self.norm(self.table(x.long()[0])), 0.3)
        return {"loss": (vectors @ self.table.weight.T).square().mean()}


def test_a_trial_step_that_finds_nothing_changes_nothing(monkeypatch):
    def run():
        trainer = samples.line_trainer([[0, 1, 2], [3, 1, 0]], TiedTable(), optimizer="adam", seed=1)
        draws = torch.get_rng_state()
        metrics = trainer.train()
        assert torch.equal(draws, torch.get_rng_state())
        return trainer.model.state_dict(), metrics["training_loss"]

    with_trial = run()
    monkeypatch.setattr(Optimization, "seems_to_take_gradients", lambda self: True)
    torch.testing.assert_close(with_trial, run(), rtol=0, atol=0)


def test_a_variant_that_makes_its_own_batches_needs_no_loader():
    class OwnBatches(GradientDescentTrainer):
        def batch_groups(self):
            return iter([ONE_BATCH][self.progress.epoch_steps :])

    assert OwnBatches(samples.Line(), num_epochs=2, enable_default_callbacks=False).train()["step"] == 2


class Stream:
    def __iter__(self):
        return iter(ONE_BATCH * 4)


def on_a_stream(warmup, run=None, **settings):
    schedule = {"type": "constant_with_warmup", "num_warmup_steps": warmup}
    settings = {"num_epochs": 4, "learning_rate_scheduler": schedule, "enable_default_callbacks": False} | settings
    return GradientDescentTrainer.from_params(
        settings, model=samples.Line(), data_loader=Stream(), serialization_dir=run
    )


def test_a_warmup_longer_than_a_streams_run_is_refused_after_the_first_epoch_which_is_kept(tmp_path):
    for _ in ("start", "recovery"):
        trainer = on_a_stream(17, tmp_path)
        with pytest.raises(ConfigurationError, match="warms up for 17 updates, but the run has only 16"):
            trainer.train()
        assert trainer.progress.step == 4
    longer, unbroken = on_a_stream(17, tmp_path, num_epochs=5), on_a_stream(17, num_epochs=5)
    longer.prepare()
    assert longer.progress.step == 4
    longer.train()
    unbroken.train()
    assert torch.equal(longer.model.weight, unbroken.model.weight)


def test_a_warmup_that_fits_a_stream_is_not_mentioned(caplog):
    assert on_a_stream(16).train()["step"] == 16
    assert "warm" not in caplog.text


@pytest.mark.parametrize(
    "ending", [{"patience": 1}, {"actions": {8: lambda trainer: trainer.request("stop")}}], ids=["patience", "callback"]
)
def test_a_run_that_ends_in_its_warmup_says_so(caplog, ending):
    schedule = {"type": "constant_with_warmup", "num_warmup_steps": 100}
    scripted(num_epochs=50, learning_rate_scheduler=schedule, **ending)[0].train()
    assert "ended after 8 of the 100 updates" in caplog.text


def test_a_saved_run_with_the_wrong_sign_resumes_and_says_what_it_has_kept(data, tmp_path, caplog, monkeypatch):
    wrong = {"trainer.validation_metric": "-accuracy"}
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(Validator, "_sign_corrections", lambda self: {})
        samples.train(samples.config(data, overrides=wrong | {"trainer.num_epochs": 1}), tmp_path)
    _, metrics = samples.train(samples.config(data, overrides=wrong), tmp_path, recover=True)
    assert metrics["step"] == 16
    assert "are its worst" in caplog.text
    assert '"+accuracy"' in caplog.text
    assert "fine-tune" in caplog.text
