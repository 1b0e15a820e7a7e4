import json
import logging

import pytest

from allentrain.common.checks import ConfigurationError
from allentrain.evaluation import evaluate
from allentrain.experiments import train_model
from allentrain.models import BasicClassifier, load_archive
from allentrain.nn.util import get_batch_size
from allentrain.testing import assert_same
from tests import samples


@pytest.fixture
def passes(monkeypatch):
    """Each forward pass of a classifier: whether it was training, and its batch."""
    seen, forward = [], BasicClassifier.forward

    def recording(self, **batch):
        seen.append((self.training, batch))
        return forward(self, **batch)

    monkeypatch.setattr(BasicClassifier, "forward", recording)
    return seen


def with_test(data, **settings):
    return samples.config(
        data, overrides={"test_data_path": str(data / "test.jsonl"), "evaluate_on_test": True} | settings
    )


def test_a_trial_run_takes_one_batch_of_each_split_through_to_the_archive(data, tmp_path, passes):
    trainer = {
        "trainer.learning_rate_scheduler": {"type": "linear_with_warmup", "warmup_steps": 100},
        "trainer.validation_schedule": {"after_epochs": 5},
        "trainer.num_epochs": 50,
    }
    _, metrics = samples.train(with_test(data, debug={"trial_run": True}, **trainer), tmp_path)
    # The validation batch is also scored before training, to try the metric's name.
    assert [is_training for is_training, _ in passes] == [False, True, False, False]
    assert metrics.keys() >= {"training_loss", "validation_loss", "test_loss"}
    assert load_archive(tmp_path).model.vocab.get_vocab_size("labels") == 2


def test_a_fraction_is_taken_of_each_split(data, tmp_path):
    _, metrics = samples.train(with_test(data, debug={"data_fraction": 0.5, "data_only": True}), tmp_path)
    for name, split in {"train": "train", "validation": "dev", "test": "test"}.items():
        assert metrics[f"{name}_instances"] == pytest.approx(samples.SIZES[split] / 2, abs=0.5)


def test_a_label_that_the_fraction_of_the_training_data_lacks_is_no_error(data, tmp_path):
    file = tmp_path / "train.jsonl"
    file.write_text('{"text": "Ada", "label": "PER"}\n{"text": "Oslo", "label": "LOC"}\n')
    params = with_test(data, train_data_path=str(file), debug={"data_fraction": 0.5})
    assert samples.train(params, tmp_path / "run")[0].vocab.get_vocab_size("labels") == 2


def test_a_fraction_of_one_is_all_of_the_data(data, tmp_path):
    _, metrics = samples.train(with_test(data, debug={"data_fraction": 1, "data_only": True}), tmp_path)
    assert metrics["train_instances"] == samples.SIZES["train"]


@pytest.mark.parametrize("debug", [{"data_fraction": 0}, {"data_fraction": 10}, {"overfit_batches": 0}])
def test_a_senseless_debug_setting_is_refused_by_name(data, tmp_path, debug):
    with pytest.raises(ConfigurationError, match=next(iter(debug))):
        train_model(with_test(data, debug=debug), tmp_path)


def test_overfitting_trains_and_validates_on_the_same_few_batches(data, tmp_path, passes):
    settings = {"debug.overfit_batches": 2, "trainer.num_epochs": 20, "trainer.checkpointer": None}
    _, metrics = samples.train(samples.config(data, overrides=settings), tmp_path)
    assert len({str(batch) for _, batch in passes}) == 2
    assert metrics["step"] == 40
    assert metrics["validation_loss"] < 0.01


def test_a_data_only_pass_makes_every_batch_and_runs_no_model(data, tmp_path, passes):
    _, metrics = samples.train(with_test(data, debug={"data_only": True}), tmp_path)
    assert not passes
    assert [metrics[f"{name}_instances"] for name in ("train", "validation", "test")] == [29, 11, 7]
    assert [metrics[f"{name}_batches"] for name in ("train", "validation", "test")] == [8, 3, 2]
    assert not (tmp_path / "model.tar.gz").exists()


def test_a_dry_run_lists_every_parameter_and_makes_no_update(data, tmp_path, caplog, passes):
    with caplog.at_level(logging.INFO):
        model = train_model(samples.config(data, overrides={"trainer.no_grad": ["characters"]}), tmp_path, dry_run=True)
    rows = {line.split()[0]: line for line in caplog.text.splitlines() if line.strip()}
    for name, parameter in model.named_parameters():
        assert f" {parameter.numel():,}" in rows[name]
        assert ("frozen" in rows[name]) == ("characters" in name)
    assert f"{sum(each.numel() for each in model.parameters()):,} parameters" in caplog.text
    assert not any(is_training for is_training, _ in passes)


def test_the_no_op_trainer_archives_and_tests_the_model_as_it_was_built(data, tmp_path, passes):
    params = with_test(data, trainer={"type": "no_op"})
    _, metrics = samples.train(params, tmp_path)
    assert sum(get_batch_size(batch) for _, batch in passes) == samples.SIZES["test"]
    built = samples.build_trainer(samples.config(data, overrides={"validation_data_path": str(data / "test.jsonl")}))
    assert_same(load_archive(tmp_path).model.state_dict(), built.model.state_dict())
    assert metrics["test_loss"] == evaluate(built.model, built.validator.loaders[""])["loss"]
    assert json.loads((tmp_path / "config.json").read_text())["trainer"] == {"type": "no_op"}
