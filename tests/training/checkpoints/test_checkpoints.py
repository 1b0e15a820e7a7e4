import json
import logging
import os
import resource
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import file_digest
from allentrain.training import TrainerCallback
from allentrain.training.checkpoints import checkpointer, manifest, state_files
from allentrain.training.checkpoints.checkpointer import CheckpointError
from tests import samples
from tests.training.scripted import pass_seconds, scripted

HOUR = 3600
KEEP_ALL = {"keep_most_recent_by_count": None}


def train(run, **settings):
    trainer, watcher = scripted(serialization_dir=run, **settings)
    trainer.train()
    return trainer, watcher


def names(run):
    return {path.name for path in (run / "checkpoints").iterdir()}


def folders(*steps):
    return {f"step_{step}" for step in steps}


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, [4, 8, 12]),
        ({"save_every_num_batches": 5}, [4, 5, 8, 10, 12]),
        ({"save_every_num_batches": 4, "save_completed_epochs": False}, [4, 8, 12]),
        ({"save_every_num_batches": 5, "save_completed_epochs": False}, [5, 10, 12]),
        ({"save_every_num_seconds": 2.5 * HOUR, "save_completed_epochs": False}, [3, 6, 9, 12]),
        ({"save_completed_epochs": False}, [12]),
    ],
)
def test_saves_go_by_epoch_step_or_time_and_the_last_step_is_always_saved(tmp_path, settings, steps):
    train(
        tmp_path, num_epochs=3, checkpointer=KEEP_ALL | settings, actions=dict.fromkeys(range(13), pass_seconds(HOUR))
    )
    assert names(tmp_path) == folders(*steps)


def test_a_null_checkpointer_saves_nothing(tmp_path):
    train(tmp_path, checkpointer=None)
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, [2, 11, 12]),
        ({"keep_most_recent_by_count": 3}, [2, 10, 11, 12]),
        ({"keep_most_recent_by_count": 0}, [2, 12]),
        ({"keep_most_recent_by_count": None, "keep_most_recent_by_age": 0}, [2, 12]),
    ],
)
def test_retention_spares_the_best_and_the_latest(tmp_path, settings, steps):
    train(tmp_path, steps_per_epoch=1, num_epochs=12, scores={2: 1}, checkpointer=settings)
    assert names(tmp_path) == folders(*steps)


def test_retention_by_age_keeps_the_young(tmp_path):
    def make_old(trainer):
        for step in (1, 2, 4):
            os.utime(tmp_path / "checkpoints" / f"step_{step}", (0, time.time() - 2 * HOUR))

    settings = {"keep_most_recent_by_count": 1, "keep_most_recent_by_age": HOUR}
    train(tmp_path, steps_per_epoch=1, num_epochs=6, scores={2: 1}, checkpointer=settings, actions={6: make_old})
    assert names(tmp_path) == folders(2, 3, 5, 6)


def test_the_best_weights_survive_without_a_checkpoint_of_their_step(tmp_path):
    settings = {"scores": {3: 1}, "validation_schedule": {"every_steps": 1}}
    train(tmp_path, **settings)
    assert names(tmp_path) == folders(4)
    assert train(tmp_path, num_epochs=2, **settings)[0].model.weight.item() == -3


def test_every_file_is_synced_before_the_folder_gets_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(checkpointer, "sync", lambda path: synced.append((path, names(tmp_path))))
    train(tmp_path)
    *before, after = synced
    files = [path.name for path in (tmp_path / "checkpoints" / "step_4").iterdir()]
    assert sorted(path.name for path, _ in before) == sorted([*files, "step_4.partial"])
    assert all(present == {"step_4.partial"} for _, present in before)
    assert after == (tmp_path / "checkpoints", {"step_4"})


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)


def empty(path):
    path.write_bytes(b"")


@pytest.mark.parametrize("file", ["weights.safetensors", "state.pt", "manifest.json"])
@pytest.mark.parametrize("damage", [cut_short, flip_a_bit, empty, Path.unlink])
def test_a_damaged_checkpoint_is_passed_over_by_name(tmp_path, caplog, file, damage):
    train(tmp_path, num_epochs=2)
    damage(tmp_path / "checkpoints" / "step_8" / file)
    with caplog.at_level(logging.WARNING):
        _, watcher = train(tmp_path, num_epochs=2)
    assert watcher.steps == [5, 6, 7, 8]
    (message,) = caplog.messages
    assert "step_8" in message and f"{file} is " in message
    assert names(tmp_path) == {"step_4", "step_8", "step_8.damaged"}


def test_with_no_whole_checkpoint_training_starts_from_the_beginning_and_says_so(tmp_path, caplog):
    train(tmp_path)
    cut_short(tmp_path / "checkpoints" / "step_4" / "state.pt")
    assert train(tmp_path)[1].steps == [1, 2, 3, 4]
    assert "starts from the beginning" in caplog.text


def rewrite_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    train(tmp_path, num_epochs=2)
    rewrite_manifest(tmp_path / "checkpoints" / "step_8", format_version=manifest.FORMAT_VERSION + 1, sha256=None)
    with pytest.raises(DataError, match=r"step_8: .* newer allentrain\. Upgrade"):
        train(tmp_path, num_epochs=3)
    assert names(tmp_path) == folders(4, 8)


class MakesAFolderWhenLoaded:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_loading_a_checkpoint_runs_no_code(tmp_path):
    train(tmp_path)
    folder = tmp_path / "checkpoints" / "step_4"
    torch.save({"parts": MakesAFolderWhenLoaded(tmp_path / "ran")}, folder / "state.pt")
    rewrite_manifest(folder, sha256={"state.pt": file_digest(folder / "state.pt")})
    with pytest.raises(DataError, match="would run code"):
        train(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_state_that_needs_pickle_is_refused_when_it_is_saved_with_its_place(tmp_path):
    class Keeper(TrainerCallback):
        def state_dict(self):
            return {"fine": torch.ones(1), "means": [np.float64(1)]}

    trainer, _ = scripted(serialization_dir=tmp_path)
    trainer.callbacks.append(Keeper())
    with pytest.raises(ConfigurationError, match=r"numpy.float64 at callbacks\['Keeper.1'\]\['means'\]\[0\], which"):
        trainer.train()


@contextmanager
def files_limited_to(size):
    """The kernel refuses to write past `size` in any file, as it does on a full disk."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


def wide_trainer(run, epochs):
    """Its weights take 40 kB, and the rest of its state over 80."""
    return samples.line_trainer(
        [[1.0] * 10_000] * 2,
        serialization_dir=run,
        num_epochs=epochs,
        optimizer={"type": "adam"},
        checkpointer={"keep_most_recent_by_count": 1},
        enable_default_callbacks=False,
    )


@pytest.mark.parametrize("size", [20_000, 60_000], ids=["in the weights", "in the state"])
def test_a_save_that_runs_out_of_room_loses_nothing_and_names_the_cause(tmp_path, monkeypatch, size):
    wide_trainer(tmp_path, 1).train()
    trainer = wide_trainer(tmp_path, 2)
    write = files_limited_to(size)(state_files.write_state)
    monkeypatch.setattr(trainer.engine, "write_checkpoint", write)
    with pytest.raises(CheckpointError, match=r"(?s)step 4 could not be written.*File too large.*--recover"):
        trainer.train()
    assert names(tmp_path) == folders(2)
    resumed, unbroken = wide_trainer(tmp_path, 2), wide_trainer(None, 2)
    resumed.prepare()
    assert resumed.progress.step == 2
    resumed.train()
    unbroken.train()
    assert torch.equal(resumed.model.weight, unbroken.model.weight)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
@pytest.mark.parametrize("file", ["state.pt", "manifest.json"])
def test_a_full_disk_is_named_as_the_cause(tmp_path, monkeypatch, file):
    def write(folder, state):
        (folder / file).symlink_to("/dev/full")
        state_files.write_state(folder, state)

    wide_trainer(tmp_path, 1).train()
    trainer = wide_trainer(tmp_path, 2)
    monkeypatch.setattr(trainer.engine, "write_checkpoint", write)
    with pytest.raises(CheckpointError, match="No space left on device"):
        trainer.train()
    assert names(tmp_path) == folders(2)


def put(folder, *files):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("mine")


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_rotation_keeps_a_users_files_in_a_folder_that_is_no_checkpoint(tmp_path, caplog):
    saved = tmp_path / "checkpoints"
    train(tmp_path, num_epochs=2, scores={8: 1})
    put(saved, "step_4/notes.txt", "step_4/plots/loss.png", "kept_from_step_4/notes.txt", "mine.partial/a", "step_1")
    train(tmp_path, num_epochs=3, scores={8: 1})
    assert files_in(saved / "kept_from_step_4_2") == {"notes.txt", "plots/loss.png"}
    assert "kept_from_step_4_2" in caplog.text
    caplog.clear()
    assert train(tmp_path, num_epochs=4, scores={8: 1})[1].steps == [13, 14, 15, 16]
    assert names(tmp_path) == folders(1, 8, 12, 16) | {"kept_from_step_4", "kept_from_step_4_2", "mine.partial"}
    assert not caplog.messages


def test_saving_a_step_again_keeps_a_users_file(tmp_path):
    train(tmp_path)
    put(tmp_path / "checkpoints", "step_4/notes.txt")
    scripted(serialization_dir=tmp_path)[0].prepare(reset=["optimizer"])
    assert files_in(tmp_path / "checkpoints" / "kept_from_step_4") == {"notes.txt"}


def test_a_second_damaged_checkpoint_of_a_step_keeps_a_users_file_in_the_first(tmp_path):
    train(tmp_path)
    put(tmp_path / "checkpoints", "step_4/notes.txt")
    for _ in range(2):
        cut_short(tmp_path / "checkpoints" / "step_4" / "state.pt")
        train(tmp_path)
    assert files_in(tmp_path / "checkpoints" / "kept_from_step_4") == {"notes.txt"}


def test_rotation_removes_only_the_link_to_a_checkpoint_that_was_moved(tmp_path):
    train(tmp_path, num_epochs=2, scores={8: 1})
    moved = (tmp_path / "checkpoints" / "step_4").rename(tmp_path / "elsewhere")
    (tmp_path / "checkpoints" / "step_4").symlink_to(moved)
    train(tmp_path, num_epochs=3, scores={8: 1})
    assert names(tmp_path) == folders(8, 12)
    assert manifest.find_damage(moved) is None


def test_allennlps_methods_save_and_load_a_checkpoint(tmp_path):
    def offer(trainer):
        answers.append(trainer.checkpointer.maybe_save_checkpoint(trainer, 0, 0))

    answers = []
    actions = {1: lambda trainer: trainer.checkpointer.save_checkpoint(trainer), 2: offer, 3: offer}
    trainer, _ = train(tmp_path, checkpointer=KEEP_ALL | {"save_every_num_batches": 3}, actions=actions)
    assert answers == [False, True]
    assert names(tmp_path) == folders(1, 3, 4)
    assert trainer.checkpointer.load_checkpoint()["weights"]["weight"].item() == -4
