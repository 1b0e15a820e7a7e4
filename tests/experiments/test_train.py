import json

import pytest
import torch

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.experiments import evaluate_archive, train_model
from allentrain.models import load_archive
from allentrain.training import TrainerCallback
from tests import samples


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"trainer.num_epoch": 3}, r"trainer\.num_epoch is not a key .*\nDid you mean num_epochs\?"),
        ({"trainer.optimizer.rl": 1}, r"trainer\.optimizer\.rl is not a key"),
        ({"trainer.optimizer.type": "adma"}, r"trainer\.optimizer\.type .*\nDid you mean adam\?"),
        ({"trainer.checkpointer.keep": 1}, r"trainer\.checkpointer\.keep is not a key"),
        ({"trainer.callbacks": [{"type": "console_logger", "x": 1}]}, r"trainer\.callbacks\.0\.x is not a key"),
        ({"trainer.optimizers.a.optimizer": {"type": "sgd"}}, r"optimizers\.a\.optimizer\.lr is required"),
        ({"model.seq2vec_encoder.hidden_size": "5"}, r"model\.seq2vec_encoder\.hidden_size must be a whole number"),
        ({"model.text_field_embedder.token_embedders.characters.embedding.dim": 1}, r"embedding\.dim is not a key"),
        ({"data_loader.batch_sampler": {"type": "bucket"}}, r"data_loader\.batch_sampler\.batch_size is required"),
        ({"vocabulary.min_cont": {}}, r"vocabulary\.min_cont is not a key .*\nDid you mean min_count\?"),
        ({"validation_path": "x"}, r"Did you mean validation_data_path\?"),
    ],
)
def test_the_whole_config_is_checked_before_any_data_is_opened(tmp_path, overrides, message):
    with pytest.raises(ConfigurationError, match=message):
        train_model(samples.config(tmp_path / "no_data", overrides=overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_wrong_size_names_both_sides(data, tmp_path):
    with pytest.raises(ConfigurationError, match=r"model.seq2vec_encoder.input_size is 3, but it must be 10"):
        train_model(samples.config(data, overrides={"model.seq2vec_encoder.input_size": 3}), tmp_path)


def test_a_wrong_validation_metric_fails_before_the_first_step_and_lists_the_real_ones(data, tmp_path):
    @TrainerCallback.register("no_steps", exist_ok=True)
    class NoSteps(TrainerCallback):
        def on_batch_start(self, trainer, group):
            raise AssertionError("Training started.")

    overrides = {"trainer.validation_metric": "+f1", "trainer.callbacks": ["no_steps"]}
    with pytest.raises(ConfigurationError, match="f1-measure-overall, loss"):
        train_model(samples.config(data, "crf_tagger", overrides), tmp_path)
    samples.train(samples.config(data, "crf_tagger"), tmp_path)  # The failure left nothing in the way.


def test_a_run_is_never_overwritten_without_force(data, tmp_path):
    samples.train(samples.config(data), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} >= {
        *("config.json", "vocabulary", "out.log", "metrics_epoch_1.json", "metrics.json", "checkpoints", "model.tar.gz")
    }
    shorter, before = (
        samples.config(data, overrides={"trainer.num_epochs": 1}),
        (tmp_path / "model.tar.gz").read_bytes(),
    )
    with pytest.raises(ConfigurationError, match="--force"):
        train_model(shorter, tmp_path)
    assert (tmp_path / "model.tar.gz").read_bytes() == before
    assert samples.train(shorter, tmp_path, force=True)[1]["epoch"] == 0
    assert not (tmp_path / "metrics_epoch_1.json").exists()


def test_a_forced_run_that_cannot_start_keeps_the_old_one(data, tmp_path):
    _, metrics = samples.train(samples.config(data), tmp_path)
    with pytest.raises(DataError, match="no such file"):
        train_model(samples.config(data / "gone"), tmp_path, force=True)
    assert json.loads((tmp_path / "metrics.json").read_text()) == metrics


def test_force_deletes_nothing_but_a_run(data, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(ConfigurationError):
        train_model(samples.config(data), tmp_path, force=True)
    assert (tmp_path / "thesis.txt").exists()


def test_a_seed_fixes_the_result(data, tmp_path):
    first, again, other = (
        samples.train(samples.config(data, overrides={"model.dropout": 0.3, "random_seed": seed}), tmp_path / name)[1]
        for name, seed in {"first": 1, "again": 1, "other": 2}.items()
    )
    assert first["training_loss"] == again["training_loss"] != other["training_loss"]


@pytest.mark.parametrize(
    "cap", [{"data_loader.batches_per_epoch": 2}, {"data_loader.drop_last": True}, {"dataset_reader.max_instances": 5}]
)
def test_validation_and_test_cover_every_instance_whatever_caps_training_has(data, tmp_path, cap):
    overrides = {"test_data_path": str(data / "test.jsonl"), "evaluate_on_test": True, **cap}
    model, metrics = samples.train(samples.config(data, overrides=overrides), tmp_path)
    reader = load_archive(tmp_path).validation_dataset_reader
    for split, name in {"dev": "best_validation_loss", "test": "test_loss"}.items():
        instances = list(reader.read(data / f"{split}.jsonl"))
        assert len(instances) == samples.SIZES[split]
        chances = [model.forward_on_instance(each)["probabilities"][each["label"].label] for each in instances]
        assert metrics[name] == pytest.approx(-torch.tensor(chances).log().mean().item(), abs=1e-5)


def test_validation_split_holds_out_data_that_evaluate_finds_again(data, tmp_path):
    params = samples.config(data, overrides={"validation_data_path": None, "validation_split": 0.25})
    _, metrics = samples.train(params, tmp_path)
    assert metrics["step"] == 2 * 6  # 22 of the 29 are left, in batches of 4.
    scores = evaluate_archive(load_archive(tmp_path), params["train_data_path"], held_out=True)
    assert scores["loss"] == metrics["best_validation_loss"]


@pytest.mark.parametrize("name", ["classify_bag", "classify_cnn", "tag_lstm_crf"])
def test_allennlp_s_workloads_run_unchanged(shared, data, tmp_path, name):
    for split in ("train", "dev"):
        (tmp_path / f"classify.{split}").write_text((data / f"{split}.jsonl").read_text())
        (tmp_path / f"tag.{split}").write_text((data / f"{split}.conll").read_text().replace("\t", " _ O "))
    params = Params.from_file(shared / f"workloads/{name}.jsonnet", ext_vars={"DATA": str(tmp_path)})
    _, metrics = samples.train(params, tmp_path / "run")
    assert metrics["training_loss"] < json.loads((tmp_path / "run/metrics_epoch_0.json").read_text())["training_loss"]
