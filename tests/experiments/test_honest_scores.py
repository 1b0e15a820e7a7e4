import shutil

import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.data import Token, TokenIndexer, Tokenizer
from allentrain.data.token_indexers import SingleIdTokenIndexer
from allentrain.experiments import evaluate_archive, train_model
from allentrain.experiments.comparison import as_table, compare_runs
from allentrain.experiments.report import write_report
from allentrain.experiments.sweep.search import sweep
from allentrain.models import load_archive
from tests import samples


def drop_first_line(path):
    path.write_text(path.read_text().partition("\n")[2])


def test_only_scores_of_the_same_data_are_averaged_or_ranked(data, tmp_path):
    own = shutil.copytree(data, tmp_path / "data")

    def train(name, **overrides):
        train_model(samples.config(own, overrides={"trainer.num_epochs": 1} | overrides), tmp_path / "all" / name)

    train("a")
    train("b", random_seed=1)
    drop_first_line(own / "train.jsonl")
    train("c")
    train("d", validation_dataset_reader=samples.config(own).params["dataset_reader"] | {"max_instances": 3})
    drop_first_line(own / "dev.jsonl")
    train("e")

    rows = compare_runs([tmp_path / "all"])
    data_of = {"".join(run[-1] for run in row["runs"]): row["scored_on"] for row in rows}
    assert list(data_of) in (["ab", "c", "d", "e"], ["c", "ab", "d", "e"])
    assert data_of["ab"] == data_of["c"] and len(set(data_of.values())) == 3
    assert len(as_table(rows).split("\n\n")) == 3
    assert "scored on different data" in write_report([tmp_path / "all"]).read_text()


@pytest.mark.parametrize(
    "space",
    [
        {"trainer.validation_metric": ["+accuracy", "-loss"]},
        {"validation_split_seed": [1, 2]},
        {"validation_split": {"low": 0.1, "high": 0.4}},
    ],
)
def test_a_sweep_cannot_vary_its_validation_data(data, tmp_path, space):
    params = samples.config(data, overrides={"validation_data_path": None, "validation_split": 0.2})
    with pytest.raises(ConfigurationError, match="changes the validation data"):
        sweep(params, space, tmp_path)


def test_a_cap_on_the_validation_data_cuts_no_other_data(data, tmp_path):
    capped = samples.config(data).params["dataset_reader"] | {"max_instances": 2}
    overrides = {
        "validation_dataset_reader": {"type": "sharded", "base_reader": capped},
        "test_data_path": str(data / "test.jsonl"),
        "evaluate_on_test": True,
        "write_predictions": True,
    }
    train_model(samples.config(data, overrides=overrides), tmp_path / "run")

    def scored(overrides=""):
        archive = load_archive(tmp_path / "run", overrides=overrides)
        evaluate_archive(archive, data / "test.jsonl", predictions_output_file=tmp_path / "lines")
        return len((tmp_path / "lines").read_text().splitlines())

    written = {path.name[:4]: len(path.read_text().splitlines()) for path in tmp_path.glob("run/predictions/*")}
    assert written == {"vali": 2, "test": samples.SIZES["test"]}
    assert scored() == samples.SIZES["test"]
    assert scored({"validation_dataset_reader.base_reader.max_instances": 3}) == 3


class Level(samples.Line):
    """Its accuracy never moves, and its validation loss is lowest when the weight is -3."""

    def forward(self, x):
        return super().forward(x) if self.training else {"loss": (self.weight + 3).square().sum()}

    def get_metrics(self, reset=False):
        return {"accuracy": 1.0}


def test_the_loss_breaks_ties_but_only_real_gains_renew_patience():
    batch = [{"x": torch.ones(1, 1)}]
    settings = {"validation_metric": "+accuracy", "patience": 4, "num_epochs": 20, "validation_data_loader": batch}
    trainer = samples.line_trainer([[1.0]], model=Level(), **settings)
    metrics = trainer.train()
    assert (metrics["best_epoch"], metrics["best_validation_loss"], metrics["epoch"]) == (2, 0, 4)
    assert trainer.model.weight.item() == -3


@pytest.mark.parametrize(
    ("metric", "right"),
    [("-accuracy", r"\+accuracy"), ("+loss", "-loss"), (["-loss", "-more_f1-measure-overall"], r"\+more_f1")],
)
def test_a_sign_that_would_keep_the_worst_weights_is_refused(data, tmp_path, metric, right):
    overrides = {"trainer.validation_metric": metric, "validation_sets": {"more": str(data / "dev.conll")}}
    with pytest.raises(ConfigurationError, match=f'Write "{right}'):
        train_model(samples.config(data, "crf_tagger", overrides), tmp_path)


@pytest.mark.parametrize(
    "schedule",
    [
        {"type": "linear_with_warmup"},
        {"type": "noam", "model_size": 8, "warmup_steps": 17},
        {"type": "cosine_with_warmup", "num_warmup_steps": 17},
        {"type": "combined", "schedulers": [[2, {"type": "constant_with_warmup", "num_warmup_steps": 17}]]},
    ],
)
def test_a_warm_up_longer_than_the_run_is_refused_unless_debugging(data, tmp_path, schedule):
    params = samples.config(data, overrides={"trainer.learning_rate_scheduler": schedule})
    with pytest.raises(ConfigurationError, match="the run has only 16"):
        train_model(params, tmp_path)
    assert samples.train(params.with_overrides({"debug.trial_run": True}), tmp_path)[1]["step"] == 1


@Tokenizer.register("changeable")
class ChangeableTokenizer(Tokenizer):
    has_changed = False

    def tokenize(self, text):
        return [Token(word) for word in text.split()[:: -1 if self.has_changed else 1]]


@TokenIndexer.register("changeable")
class ChangeableIndexer(SingleIdTokenIndexer):
    has_changed = False

    def tokens_to_indices(self, tokens, vocabulary):
        changed = [Token(token.text.lower()) for token in tokens]
        return super().tokens_to_indices(changed if self.has_changed else tokens, vocabulary)


@pytest.mark.parametrize("part", [ChangeableTokenizer, ChangeableIndexer])
@pytest.mark.parametrize("loader", [{}, {"data_loader.max_instances_in_memory": 8}])
def test_a_run_is_not_resumed_once_its_data_turns_into_something_else(data, tmp_path, monkeypatch, part, loader):
    parts = {"dataset_reader.tokenizer": "changeable", "dataset_reader.token_indexers.tokens": "changeable"}
    params = samples.config(data, overrides=parts | loader)
    train_model(params.with_overrides({"trainer.max_steps": 3}), tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ConfigurationError, match="turns into other tokens"):
        patch.setattr(part, "has_changed", True)
        train_model(params, tmp_path, recover=True)
    assert samples.train(params, tmp_path, recover=True)[1]["step"] == 16
