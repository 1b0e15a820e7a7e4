"""A kill leaves the run directory as it is at that moment. So a copy made at that moment stands for a kill."""

import json
import os
import shutil
import threading
from contextlib import contextmanager, suppress

import pytest

from allentrain.common.checks import DataError
from allentrain.experiments import train_model
from allentrain.models import load_archive
from allentrain.nn import weights
from allentrain.testing import assert_same, repeatable_metrics
from tests import samples

SETTINGS = {
    "model.dropout": 0.3,
    "model.seq2vec_encoder": {"type": "boe", "embedding_dim": 10},
    "data_loader.batch_size": 15,
    "trainer.checkpointer": {"keep_most_recent_by_count": 1, "save_every_num_batches": 1},
}


@contextmanager
def copies_at_every_change(run):
    """Copies `run` before and after each call that names, removes or syncs a file, if it has a new look by then."""
    copies, looks, is_copying = [], set(), False
    one_thread_at_a_time = threading.RLock()

    def copy():
        nonlocal is_copying
        look = frozenset((path, path.is_file() and path.stat().st_size > 0) for path in run.rglob("*"))
        if not is_copying and run.exists() and look not in looks:
            is_copying = True
            looks.add(look)
            copies.append(shutil.copytree(run, run.with_name(f"killed_{len(copies)}")))
            is_copying = False

    def watched(function):
        def call(*args, **kwargs):
            with one_thread_at_a_time:
                copy()
                result = function(*args, **kwargs)
                copy()
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("mkdir", "rename", "replace", "unlink", "rmdir", "fsync"):
            patch.setattr(os, name, watched(getattr(os, name)))
        patch.setattr(weights, "save_file", watched(weights.save_file))  # It renames a file, but not through `os`.
        yield copies


def result(run):
    reports = {path.name: repeatable_metrics(json.loads(path.read_text())) for path in run.glob("metrics*.json")}
    litter = [
        path.name for path in run.rglob("*") if path.name.endswith(("partial", "damaged", "replaced", "replacing"))
    ]
    return {"weights": load_archive(run).model.state_dict(), "litter": litter + list(run.glob(".archive*")), **reports}


def assert_all_recover(copies, params, expected, **options):
    for copy in copies:
        found = sorted(str(path.relative_to(copy)) for path in copy.rglob("*"))
        train_model(params, copy, recover=True, **options)
        assert_same(result(copy), expected, f"Recovered from {found}, result")


def found_in(copies, pattern):
    return any(any(copy.glob(pattern)) for copy in copies)


def test_a_kill_at_any_change_to_the_run_directory_is_recovered_from(data, tmp_path):
    # The best is the first, so that retention has one to spare and others to remove.
    params = samples.config(data, overrides=SETTINGS | {"validation_data_path": str(data / "contrary.jsonl")})
    with copies_at_every_change(tmp_path / "run") as copies:
        train_model(params, tmp_path / "run")
    for moment in (".run.json.partial", "checkpoints/step_3.partial/*", "checkpoints/removed.partial/*", ".archive*/*"):
        assert found_in(copies, moment)
    assert any(found_in([copy], "vocabulary") and not found_in([copy], "vocabulary/meta.json") for copy in copies)
    assert_all_recover(copies, params, result(tmp_path / "run"))


def test_a_kill_while_a_checkpoint_is_replaced_keeps_one_of_the_two(data, tmp_path):
    params = samples.config(data, overrides=SETTINGS | {"trainer.num_epochs": 1})
    train_model(params, tmp_path / "run")
    with copies_at_every_change(tmp_path / "run") as copies:
        train_model(params, tmp_path / "run", recover=True, reset=["random"])
    copies = [copy for copy in copies if found_in([copy], "checkpoints/*.replaced")]
    assert any(not found_in([copy], "checkpoints/step_2") for copy in copies)
    assert_all_recover(copies, params, result(tmp_path / "run"))
    assert all((copy / "out.log").read_text().count("Resuming from step 2") == 2 for copy in copies)


@pytest.mark.parametrize("fails", [False, True])
def test_a_kill_under_force_never_mixes_the_old_run_with_the_new(data, tmp_path, fails):
    old = samples.config(data, overrides=SETTINGS | {"trainer.max_steps": 1})
    new = old.with_overrides({"trainer.optimizer.lr": 0.5})
    train_model(new, tmp_path / "unbroken")
    train_model(old, tmp_path / "run")
    with copies_at_every_change(tmp_path / "run") as copies, suppress(DataError):
        broken = new.with_overrides({"train_data_path": "missing.jsonl"})
        train_model(broken if fails else new, tmp_path / "run", force=True)
    copies = [copy for copy in copies if found_in([copy], ".replacing") or (fails and found_in([copy], ".replaced"))]
    assert len(copies) > 5
    assert_all_recover(copies, new, result(tmp_path / "unbroken"))
