import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from allentrain.experiments import train as train_command
from allentrain.experiments import train_model
from allentrain.testing import assert_same
from allentrain.training import TrainerCallback, TrainingInterrupted
from allentrain.training.checkpoints import manifest, snapshot
from allentrain.training.checkpoints.checkpointer import CheckpointError
from allentrain.training.checkpoints.state_files import read_state, write_state
from allentrain.training.engines import Engine
from tests import samples

PATIENCE = 60


def trainer_of(run, **settings):
    """Two steps to an epoch."""
    defaults = {"num_epochs": 3, "optimizer": {"type": "adam"}, "checkpointer": {"keep_most_recent_by_count": None}}
    return samples.line_trainer(
        [1.0, 2.0], serialization_dir=run, enable_default_callbacks=False, **defaults | settings
    )


def whole_checkpoints(run):
    return sorted(path.name for path in run.glob("checkpoints/*") if manifest.find_damage(path) is None)


def hold_first_save(trainer, then=lambda: None, write=write_state):
    """The save of step 2 starts only once step 3 has been made, which `then` follows."""
    has_gone_on = threading.Event()
    train_step = trainer.train_step

    def step(group):
        train_step(group)
        if trainer.progress.step == 2:
            has_gone_on.set()
            then()

    def held(folder, state):
        assert has_gone_on.wait(PATIENCE)
        write(folder, state)

    trainer.train_step = step
    trainer.engine.write_checkpoint = held


def threads_that_save(trainer):
    threads = set()
    trainer.engine.write_checkpoint = lambda folder, state: threads.add(threading.current_thread())
    trainer.train()
    return threads


def test_a_checkpoint_holds_its_own_step_though_training_has_gone_on(tmp_path, monkeypatch):
    trainer = trainer_of(tmp_path / "behind")
    hold_first_save(trainer)
    trainer.train()
    monkeypatch.setattr(snapshot, "MAX_BYTES_FROM_CPU", 0)
    trainer_of(tmp_path / "at_once").train()
    assert whole_checkpoints(tmp_path / "behind") == ["step_2", "step_4", "step_6"]
    behind, at_once = (read_state(tmp_path / run / "checkpoints/step_2") for run in ("behind", "at_once"))
    assert_same(behind["weights"], at_once["weights"])
    assert_same(behind["optimizations"], at_once["optimizations"])
    assert behind["parts"]["progress"]["step"] == 2


def test_a_state_too_large_to_copy_is_saved_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_BYTES_FROM_CPU", 0)
    assert threads_that_save(trainer_of(tmp_path)) == {threading.current_thread()}


def test_a_users_callback_finds_each_checkpoint_in_place(tmp_path):
    class Uploader(TrainerCallback):
        def on_epoch_start(self, trainer):
            found.append(whole_checkpoints(tmp_path))

    found = []
    trainer = trainer_of(tmp_path)
    trainer.callbacks.append(Uploader())
    trainer.train()
    assert found == [[], ["step_2"], ["step_2", "step_4"]]


def fail(*arguments):
    raise OSError("No space left")


def crash():
    raise ZeroDivisionError


def test_a_failed_save_stops_the_run_before_another_is_tried(tmp_path):
    trainer = trainer_of(tmp_path)
    hold_first_save(trainer, write=fail)
    with pytest.raises(CheckpointError, match=r"step 2 could not be written.*No space"):
        trainer.train()
    assert trainer.progress.step in (3, 4)


def test_an_exception_waits_for_the_save(tmp_path):
    trainer = trainer_of(tmp_path)
    hold_first_save(trainer, then=crash)
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    assert whole_checkpoints(tmp_path) == ["step_2"]


def test_a_failed_save_does_not_hide_an_exception(tmp_path, caplog):
    trainer = trainer_of(tmp_path)
    hold_first_save(trainer, then=crash, write=fail)
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    assert "step 2 could not be written" in caplog.text


def test_a_signal_waits_for_the_save_and_makes_its_own(tmp_path):
    trainer = trainer_of(tmp_path)
    hold_first_save(trainer, then=lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(TrainingInterrupted):
        trainer.train()
    assert whole_checkpoints(tmp_path) == ["step_2", "step_3"]


@pytest.mark.parametrize("write", [write_state, fail])
def test_the_archive_is_written_beside_the_last_save_and_the_run_ends_after_both(data, tmp_path, monkeypatch, write):
    is_archived = threading.Event()
    archives = []
    archive_model = train_command.archive_model

    def archive(*arguments, **options):
        archives.append(archive_model(*arguments, **options))
        is_archived.set()

    def held(engine, folder, state):
        assert is_archived.wait(PATIENCE)
        write(folder, state)

    monkeypatch.setattr(train_command, "archive_model", archive)
    monkeypatch.setattr(Engine, "write_checkpoint", held)
    with ThreadPoolExecutor() as thread:
        run = thread.submit(train_model, samples.config(data, overrides={"trainer.num_epochs": 1}), tmp_path)
    assert len(archives) == 1
    if write is fail:
        assert isinstance(run.exception(), CheckpointError)
        assert not (tmp_path / "metrics.json").exists()
    else:
        step = json.loads((tmp_path / "metrics.json").read_text())["step"]
        assert whole_checkpoints(tmp_path) == [f"step_{step}"]


@pytest.mark.parametrize(("last_number", "is_stored_again"), [(0.0, False), (-0.0, True), (1.0, True)])
def test_the_best_weights_are_stored_only_if_they_differ(tmp_path, last_number, is_stored_again):
    weights = {"weight": torch.zeros(10_000), "flags": torch.ones(3, dtype=torch.bool), "count": torch.tensor(2)}
    best = {name: weight.clone() for name, weight in weights.items()}
    best["weight"][-1] = last_number
    write_state(tmp_path, {"weights": weights, "parts": {"history": {"best_weights": best}}})
    assert ((tmp_path / "state.pt").stat().st_size > 40_000) == is_stored_again
    loaded = read_state(tmp_path)["parts"]["history"]["best_weights"]
    assert_same(loaded, best)
    assert torch.equal(loaded["weight"].signbit(), best["weight"].signbit())
