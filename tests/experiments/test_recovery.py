import json
import os
import shutil
import signal

import pytest

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.files.digests import data_digest
from allentrain.data.dataset import Dataset
from allentrain.experiments import train_model
from allentrain.experiments.runs.recovery import check_data_continues
from allentrain.models import load_archive
from allentrain.testing import assert_same, repeatable_metrics
from allentrain.training import GradientDescentTrainer, TrainerCallback, TrainingInterrupted
from allentrain.training.checkpoints.state_files import read_state
from tests import samples

SETTINGS = {
    "model.dropout": 0.3,
    "trainer.learning_rate_scheduler": {"type": "exponential", "gamma": 0.5},
    "trainer.callbacks": [{"type": "terminate_at"}],
}


@TrainerCallback.register("terminate_at")
class TerminateAt(TrainerCallback):
    def __init__(self, serialization_dir=None, step: int | None = None):
        super().__init__(serialization_dir)
        self.step = step

    def on_batch_end(self, trainer, group, updates):
        if trainer.progress.step == self.step:
            signal.raise_signal(signal.SIGTERM)


def config(data, changes=None):
    return samples.config(data, overrides=SETTINGS).with_overrides(changes or {})


def result(run):
    return load_archive(run).model.state_dict(), repeatable_metrics(json.loads((run / "metrics.json").read_text()))


@pytest.fixture(scope="module")
def runs(data, tmp_path_factory):
    """A finished run of 16 steps, and the same run stopped after step 11."""
    folder = tmp_path_factory.mktemp("runs")
    train_model(config(data), folder / "finished")
    with pytest.raises(TrainingInterrupted):
        train_model(config(data, {"trainer.callbacks.0.step": 11}), folder / "stopped")
    return folder


@pytest.fixture
def stopped(runs, tmp_path):
    return shutil.copytree(runs / "stopped", tmp_path / "moved [1]")


@pytest.fixture
def finished(runs, tmp_path):
    return shutil.copytree(runs / "finished", tmp_path / "finished")


@pytest.fixture
def steps(monkeypatch):
    """The number, and the learning rate, of each step that is made."""
    made, train_step = {}, GradientDescentTrainer.train_step

    def recording(self, group):
        made[self.progress.step + 1] = self.optimizer.param_groups[0]["lr"]
        train_step(self, group)

    monkeypatch.setattr(GradientDescentTrainer, "train_step", recording)
    return made


def test_a_stopped_run_has_an_archive_of_its_best_weights_so_far(stopped):
    assert not (stopped / "metrics.json").exists()
    first_epoch = read_state(stopped / "checkpoints" / "step_8")["weights"]
    assert_same(load_archive(stopped).model.state_dict(), first_epoch)


def test_a_moved_run_recovers_with_moved_data(data, runs, stopped, tmp_path, steps):
    train_model(config(shutil.copytree(data, tmp_path / "elsewhere")), stopped, recover=True)
    assert list(steps) == [12, 13, 14, 15, 16]
    assert_same(result(stopped), result(runs / "finished"))


def test_recovery_builds_none_of_the_batches_already_seen(data, stopped, monkeypatch):
    built, gather = [], Dataset.gather
    monkeypatch.setattr(Dataset, "gather", lambda self, rows: built.append(len(self)) or gather(self, rows))
    train_model(config(data), stopped, recover=True)
    assert built.count(samples.SIZES["train"]) == 5


def test_a_truncated_newest_checkpoint_loses_nothing(data, runs, stopped, steps, caplog):
    (stopped / "checkpoints" / "step_11" / "weights.safetensors").write_bytes(b"\x90\x02")
    train_model(config(data), stopped, recover=True)
    assert "step_11: weights.safetensors is cut short" in caplog.text
    assert min(steps) == 9
    assert_same(result(stopped), result(runs / "finished"))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_log_on_a_full_disk_neither_stops_the_run_nor_makes_noise(data, runs, stopped, capsys):
    (stopped / "out.log").unlink()
    (stopped / "out.log").symlink_to("/dev/full")
    train_model(config(data), stopped, recover=True)
    assert "Traceback" not in capsys.readouterr().err
    assert_same(result(stopped), result(runs / "finished"))


def test_recovery_with_no_run_yet_starts_one(data, runs, tmp_path):
    train_model(config(data), tmp_path / "new", recover=True)
    assert_same(result(tmp_path / "new"), result(runs / "finished"))


@pytest.mark.parametrize("changes", [{}, {"trainer.num_epochs": 1}])
def test_a_finished_run_makes_no_more_updates(data, runs, finished, steps, changes):
    train_model(config(data, changes), finished, recover=True)
    assert not steps
    assert_same(result(finished), result(runs / "finished"))


def test_a_finished_run_without_checkpoints_is_not_trained_again(data, finished):
    shutil.rmtree(finished / "checkpoints")
    with pytest.raises(ConfigurationError, match="is finished"):
        train_model(config(data), finished, recover=True)


def test_more_epochs_give_the_run_that_had_them_from_the_start(data, finished, tmp_path):
    longer = config(data, {"trainer.num_epochs": 3})
    train_model(longer, finished, recover=True)
    train_model(longer, tmp_path / "unbroken")
    assert_same(result(finished), result(tmp_path / "unbroken"))
    assert load_archive(finished).config["trainer"]["num_epochs"] == 3


def test_an_extended_run_is_no_longer_finished(data, finished):
    with pytest.raises(TrainingInterrupted):
        train_model(config(data, {"trainer.num_epochs": 3, "trainer.callbacks.0.step": 18}), finished, recover=True)
    assert not (finished / "metrics.json").exists()


def test_more_steps_go_on_inside_the_epoch(data, tmp_path):
    params = samples.config(data, overrides={"model.dropout": 0.3, "validation_data_path": None})
    train_model(params.with_overrides({"trainer.max_steps": 3}), tmp_path / "extended")
    for name in ("extended", "unbroken"):
        train_model(params.with_overrides({"trainer.max_steps": 10}), tmp_path / name, recover=True)
    assert_same(result(tmp_path / "extended"), result(tmp_path / "unbroken"))


def test_more_patience_continues_a_run_that_ran_out_of_it(data, tmp_path):
    params = config(data, {"validation_data_path": str(data / "contrary.jsonl"), "trainer.num_epochs": 9})
    for patience, last_epoch in [(1, 1), (1, 1), (2, 2)]:
        _, metrics = samples.train(params.with_overrides({"trainer.patience": patience}), tmp_path, recover=True)
        assert (metrics["best_epoch"], metrics["epoch"]) == (0, last_epoch)


def test_other_logging_and_saving_leave_the_result_alone(data, runs, stopped):
    changes = {
        "trainer.callbacks": [{"type": "console_logger", "should_log_inputs": True}],
        "trainer.checkpointer": {"save_every_num_batches": 2},
        "trainer.validation_schedule": {"every_steps": 8},
        "validation_data_loader": {"batch_size": 4, "shuffle": True},
        "test_data_path": str(data / "test.jsonl"),
        "evaluate_on_test": True,
        "write_predictions": True,
    }
    train_model(config(data, changes), stopped, recover=True)
    weights, metrics = result(stopped)
    assert "test_loss" in metrics
    training = {name: value for name, value in metrics.items() if not name.startswith("test_")}
    assert_same((weights, training), result(runs / "finished"))


def snapshot(run):
    return {
        path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.name not in ("out.log", ".lock")
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.dropout": 0.1}, "model.dropout was 0.3, and is now 0.1.\nUndo that"),
        ({"model.seq2vec_encoder.num_layers": 2}, "model.seq2vec_encoder.num_layers was not set, and is now 2"),
        ({"data_loader.batch_size": 5}, "data_loader.batch_size was 4, and is now 5"),
        ({"dataset_reader.max_instances": 5}, "dataset_reader.max_instances"),
        ({"trainer.validation_metric": "+accuracy"}, "trainer.validation_metric"),
        ({"trainer.optimizer.lr": 0.5}, "trainer.optimizer.lr was 0.02, and is now 0.5.\n.*add --reset optimizer."),
        ({"random_seed": 1, "trainer.learning_rate_scheduler": None}, "add --reset random schedules."),
        ({"random_seed": 1, "model.dropout": 0.1}, "Undo that"),
        ({"validation_data_path": None}, "the validation data was removed"),
        ({"train_data_path": "gone.jsonl"}, "the train data is not found at gone.jsonl"),
    ],
)
def test_a_change_of_meaning_is_refused_with_the_difference(data, stopped, changes, message):
    before = snapshot(stopped)
    with pytest.raises(ConfigurationError, match=message):
        train_model(config(data, changes), stopped, recover=True)
    assert snapshot(stopped) == before


@pytest.mark.parametrize(("name", "file"), [("train", "train.jsonl"), ("validation", "dev.jsonl")])
def test_changed_data_is_refused_by_name(data, stopped, tmp_path, name, file):
    copy = shutil.copytree(data, tmp_path / "data")
    (copy / file).write_text((copy / file).read_text().replace("PER", "LOC", 1))
    with pytest.raises(ConfigurationError, match=f"the {name} data has changed: .* now in .*{file}"):
        train_model(config(copy), stopped, recover=True)


def test_data_of_many_files_is_compared_by_content_and_arrangement(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.txt").write_text(name)
    path = {"glob": str(tmp_path / "*.txt"), "folder": str(tmp_path), "split": "train"}
    saved = {"train": data_digest(path)}

    def check(path):
        check_data_continues(saved, {"train": data_digest(path)}, {"train": path})

    (tmp_path / ".a.txt.swp").write_text("an editor's")
    check(path)
    with pytest.raises(ConfigurationError, match="arranged differently"):
        check(path | {"split": "dev"})
    (tmp_path / "c.txt").unlink()
    with pytest.raises(ConfigurationError, match="has lost a file"):
        check(path)
    (tmp_path / "b.txt").write_text("changed")
    with pytest.raises(ConfigurationError, match=r"now in [^,]*b\.txt\.\n"):
        check(path)


def adam_steps(run):
    optimizer = read_state(run / "checkpoints" / "step_16")["optimizations"]["default"]["optimizer"]
    return {int(state["step"]) for state in optimizer["state"].values()}


def test_a_reset_optimizer_forgets_its_moments_and_keeps_the_schedule(data, runs, stopped, steps):
    train_model(config(data, {"trainer.optimizer.lr": 0.4}), stopped, recover=True, reset=["optimizer"])
    assert steps == dict.fromkeys(range(12, 17), 0.2)
    assert (adam_steps(stopped), adam_steps(runs / "finished")) == ({5}, {16})


def test_reset_schedules_start_again_and_keep_the_optimizer(data, stopped, steps):
    train_model(config(data), stopped, recover=True, reset=["schedules"])
    assert steps == dict.fromkeys(range(12, 17), 0.02)
    assert adam_steps(stopped) == {16}


def test_reset_randomness_draws_anew_and_still_finishes_the_epoch(data, runs, stopped, monkeypatch):
    seen, gather = [], Dataset.gather
    monkeypatch.setattr(Dataset, "gather", lambda self, rows: seen.append(list(rows)) or gather(self, rows))
    plain = shutil.copytree(stopped, stopped.with_name("plain"))
    train_model(config(data), plain, recover=True)
    expected, seen[:] = list(seen), []
    train_model(config(data), stopped, recover=True, reset=["random"])
    assert seen == expected
    assert result(stopped)[1]["training_loss"] != result(plain)[1]["training_loss"]


def test_a_reset_holds_for_later_recoveries(data, stopped):
    reset = {"recover": True, "reset": ["optimizer", "schedules", "random"]}
    schedule = {"type": "linear_with_warmup", "warmup_steps": 1}
    params = config(data, {"trainer.optimizer": {"type": "sgd", "lr": 1}, "trainer.learning_rate_scheduler": schedule})
    unbroken = shutil.copytree(stopped, stopped.with_name("unbroken"))
    train_model(params, unbroken, **reset)
    with pytest.raises(TrainingInterrupted):
        train_model(params.with_overrides({"trainer.callbacks.0.step": 13}), stopped, **reset)
    train_model(params, stopped, recover=True)
    assert_same(result(stopped), result(unbroken))


def test_a_reset_needs_recover(data, tmp_path):
    with pytest.raises(ConfigurationError, match="only with --recover"):
        train_model(config(data), tmp_path, reset=["random"])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("run.json", '{"format_version": 99}', "newer allentrain. Upgrade"),
        ("run.json", None, "not one that allentrain can continue"),
        ("run.json", "[1", "run.json: this file is missing or damaged"),
        ("config.json", "", "config.json: this file is missing or damaged"),
    ],
)
def test_a_run_that_cannot_be_read_is_refused_clearly(data, stopped, file, content, message):
    (stopped / file).unlink() if content is None else (stopped / file).write_text(content)
    with pytest.raises(DataError, match=message):
        train_model(config(data), stopped, recover=True)
