import json
import logging

import pytest
from matplotlib.figure import Figure
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from allentrain.training import TrainerCallback
from tests import samples
from tests.training.recording import Layers
from tests.training.scripted import ONE_BATCH

EVERYTHING = {
    "summary_interval": 1,
    "distribution_interval": 2,
    "batch_size_interval": 1,
    "should_log_parameter_statistics": True,
    "should_log_learning_rate": True,
}
GRADIENTS = [[3, 4], [6, 8], [0, 1], [1, 0]]


class Crash(TrainerCallback):
    def on_update(self, trainer, update):
        if trainer.progress.step == 3:
            raise KeyError


def line(run, *callbacks):
    settings = {"optimizer": {"type": "sgd", "lr": 0.5}, "checkpointer": {"save_every_num_batches": 2}}
    return samples.line_trainer(GRADIENTS, serialization_dir=str(run), callbacks=list(callbacks), **settings)


def crash_and_resume(run, callback):
    """Step 3 is logged before the crash, and again after it."""
    for callbacks in ([Crash()], []):
        built = TrainerCallback.from_params(callback, serialization_dir=str(run))
        if callbacks:
            with pytest.raises(KeyError):
                line(run, built, *callbacks).train()
        else:
            line(run, built).train()


def events(folder):
    return EventAccumulator(str(folder), {"histograms": 0, "images": 0}).Reload()


def test_tensorboard_reads_back_each_step_once_after_a_resume(tmp_path):
    crash_and_resume(tmp_path, {"type": "tensorboard", "should_log_graph": True, **EVERYTHING})
    log = events(tmp_path / "log/train")

    def curve(tag):
        return [each.value for each in log.Scalars(tag)]

    assert [each.step for each in log.Scalars("gradient_norm")] == [1, 2, 3, 4]
    assert curve("gradient_norm") == [5, 10, 1, 1]
    assert curve("recent/loss") == [0, -25, -6, -4.5]
    assert curve("learning_rate") == [0.5] * 4
    assert curve("batch_size") == [1] * 4
    assert curve("gradient_mean/weight") == [3.5, 7, 0.5, 0.5]
    assert curve("parameter_std/weight") == [0.25, 0.75, 1, 0.75]
    assert curve("update_ratio/weight")[0] == approx(5 / 2.5)
    histogram = log.Histograms("parameter_histogram/weight")[0].histogram_value
    assert (histogram.min, histogram.max, histogram.num) == (-6, -4.5, 2)
    assert [node.op for node in log.Graph().node if node.name == "weight"] == ["Parameter"]


def test_validation_scores_and_a_models_figures_reach_tensorboard(tmp_path):
    class Drawing(samples.Line):
        def make_figures(self, batch, outputs):
            return {"picture": Figure(figsize=(2, 1), dpi=50)}

    settings = {"serialization_dir": str(tmp_path), "validation_data_loader": ONE_BATCH, "num_epochs": 2}
    samples.line_trainer([1], Drawing(), callbacks=["tensorboard"], **settings).train()
    log = events(tmp_path / "log/validation")
    assert [(each.step, each.value) for each in log.Scalars("loss")] == [(1, -1), (2, -2)]
    assert [(each.width, each.height) for each in log.Images("picture")] == [(100, 50)] * 2


def test_the_step_log_has_each_step_once_after_a_resume(tmp_path):
    crash_and_resume(tmp_path, {"type": "step_log", "summary_interval": 1})
    rows = map(json.loads, (tmp_path / "log/steps.jsonl").read_text().splitlines())
    assert [(row["step"], row["values"]["gradient_norm"]) for row in rows if row["kind"] == "step"] == [
        (1, 5),
        (2, 10),
        (3, 1),
        (4, 1),
    ]


def test_weights_and_biases_continues_one_offline_run(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true", "CONSOLE": "off"}
    for name, value in (
        settings | {f"{each}_DIR": str(tmp_path / each) for each in ("CACHE", "CONFIG", "DATA")}
    ).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    rows, log = [], wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda run, row, **named: (rows.append(row), log(run, row, **named)))
    try:
        crash_and_resume(tmp_path, {"type": "wandb", **EVERYTHING})
    finally:
        wandb.teardown()
    assert [row["train/gradient_norm"] for row in rows if "train/gradient_norm" in row] == [5, 10, 1, 1]
    files = list(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == 1
    assert all(b"train/parameter_histogram/weight" in file.read_bytes() for file in files)


def test_time_throughput_and_memory_are_reported(data, tmp_path):
    _, metrics = samples.train(samples.config(data), tmp_path)
    seconds = {phase: metrics[f"seconds_in_{phase}"] for phase in ("data", "forward", "backward", "update", "other")}
    assert min(seconds.values()) > 0
    assert metrics["instances_per_second"] == approx(2 * 29 / sum(seconds.values()))
    assert metrics["peak_worker_0_memory_MB"] > 0


def test_without_a_terminal_progress_is_plain_lines(caplog, capsys):
    caplog.set_level(logging.INFO, "allentrain")
    callbacks = [{"type": "console_logger", "seconds_between_lines": 1e-9}, "parameter_summary"]
    samples.line_trainer([1, 1, 1], callbacks=callbacks).train()
    assert "Epoch 0, step 2 of 3" in caplog.text
    assert "1 parameters, of which 1 train" in caplog.text
    assert capsys.readouterr() == ("", "")


def test_a_model_chooses_the_parameters_that_get_histograms(tmp_path):
    model = Layers()
    model.get_parameters_for_histogram_logging = lambda: ["top"]
    log = TrainerCallback.from_params({"type": "tensorboard", "distribution_interval": 1})
    samples.line_trainer([[1, 2, 3]], model, serialization_dir=str(tmp_path), callbacks=[log]).train()
    histograms = events(tmp_path / "log/train").Tags()["histograms"]
    assert sorted(histograms) == ["gradient_histogram/top", "parameter_histogram/top"]
