import json
import shutil
import sys
from pathlib import Path

import pytest

from allentrain.commands import main
from allentrain.common.checks import ConfigurationError
from allentrain.experiments import train_model
from allentrain.experiments.check import check_config
from allentrain.training import TrainerCallback
from tests import samples


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture
def config(data, tmp_path, monkeypatch):
    """The working directory holds the data, `config.json`, and the run of that config in `run`."""
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    params = samples.config(Path(), overrides={"trainer.num_epochs": 1})
    params.to_file("config.json")
    train_model(params, "run")
    return params


@pytest.mark.parametrize("options", [{"force": True}, {"recover": True}, {"serialization_dir": "new"}])
def test_a_dry_run_changes_nothing(config, options):
    before = contents(".")
    changed = config.with_overrides({"trainer.num_epochs": 7})
    model = train_model(changed, **{"serialization_dir": "run", "dry_run": True} | options)
    assert model.vocab.get_vocab_size("labels") == 2
    assert contents(".") == before


def test_a_dry_run_refuses_what_the_real_one_would(config):
    with pytest.raises(ConfigurationError, match="already holds a run"):
        train_model(config, "run", dry_run=True)
    with pytest.raises(ConfigurationError, match="cannot continue"):
        train_model(config.with_overrides({"data_loader.batch_size": 9}), "run", recover=True, dry_run=True)


def test_a_rehearsal_leaves_alone_the_folders_that_a_config_names(config):
    Path("run/checkpoints/step_9.partial").mkdir()
    elsewhere = {"serialization_dir": "run"}
    params = config.with_overrides(
        {"trainer.checkpointer": elsewhere, "trainer.callbacks": [{"type": "step_log", **elsewhere}]}
    )
    before = contents(".")
    check_config(params)
    train_model(params, "new", dry_run=True)
    assert contents(".") == before


def test_force_removes_all_that_the_run_wrote_and_nothing_else(config):
    everything = {
        "write_predictions": True,
        "test_sets": {"a": "test.jsonl"},
        "evaluate_on_test": True,
        "trainer.callbacks": ["tensorboard"],
        "trainer.num_epochs": 3,
    }
    train_model(config.with_overrides(everything), "run", force=True)
    train_model(config, "run/nested")
    shutil.copy("train.jsonl", "run/train.jsonl")
    for name in (
        "notes.md",
        "checkpoints/notes.md",
        "log/mine.log",
        "vocabulary/mine.txt",
        "predictions/test_mine.jsonl",
        "metrics_old.json",
    ):
        Path("run", name).write_text("mine")
    shutil.copytree("run/checkpoints/step_24", "run/checkpoints/step_24_kept")
    mine = {path: text for path, text in contents("run").items() if text == b"mine" or "kept" in str(path)}
    mine |= contents("run/nested") | {Path("run/train.jsonl"): Path("train.jsonl").read_bytes()}

    train_model(config.with_overrides({"train_data_path": "run/train.jsonl"}), "run", force=True)
    train_model(config, "clean")
    assert mine.items() <= contents("run").items()
    left = {path.relative_to("run") for path in contents("run").keys() - mine.keys() if path.is_file()}
    assert left == {path.relative_to("clean") for path in contents("clean") if path.is_file()}


@TrainerCallback.register("fails_in_step")
class FailsInStep(TrainerCallback):
    def __init__(self, step: int):
        super().__init__()
        self.step = step

    def on_backward_end(self, trainer, update):
        if trainer.progress.step == self.step:
            raise LookupError


def test_force_gives_up_the_old_run_only_after_the_first_step(config):
    Path("run/checkpoints/step_8/notes.md").write_text("mine")
    archive = Path("run/model.tar.gz").read_bytes()
    for step, is_old_run_there in [(0, True), (1, False)]:
        with pytest.raises(LookupError):
            failing = config.with_overrides({"trainer.callbacks": [{"type": "fails_in_step", "step": step}]})
            train_model(failing, "run", force=True)
        assert (archive in contents("run").values()) == Path("run/model.tar.gz").exists() == is_old_run_there
    assert Path("run/checkpoints/kept_from_step_8/notes.md").read_text() == "mine"


def test_a_forced_run_that_cannot_start_leaves_every_file(config):
    Path("run/checkpoints/notes.md").write_text("mine")
    before = contents(".")
    with pytest.raises(ConfigurationError, match="does not report"):
        train_model(config.with_overrides({"trainer.validation_metric": "+nothing"}), "run", force=True)
    assert contents(".") == before


@pytest.mark.parametrize(
    "command",
    [
        "predict run dev.jsonl --output-file run/model.tar.gz",
        "predict run/model.tar.gz dev.jsonl --output-file run/config.json",
        "predict run dev.jsonl --output-file other.tar.gz",
        "predict run dev.jsonl --output-file link.jsonl",
        "predict run file://{cwd}/dev.jsonl --output-file dev.jsonl",
        "predict run dev.jsonl --weights-file w.safetensors --output-file w.safetensors",
        "evaluate run dev.jsonl --output-file run/metrics.json",
        "evaluate run dev.jsonl --output-file out.json --predictions-output-file ./out.json",
        "evaluate run dev.jsonl,test.jsonl --output-file a.json,a.json",
        "evaluate run dev.jsonl,test.jsonl --predictions-output-file test.jsonl,b.jsonl",
        'evaluate run {{"a":"dev.jsonl"}} --output-file dev.jsonl',
        "evaluate run d*.jsonl --output-file dev.jsonl",
        "report run --data test.jsonl --output-file test.jsonl",
        "report run --output-file dev.jsonl",
        "report run --output-file run/checkpoints/step_8/manifest.json",
        "predict run dev.jsonl --output-file plugin.py",
        "build-vocab config.json run/model.tar.gz --force",
        "init train.jsonl --output-file run/config.json --force",
    ],
)
def test_no_output_replaces_an_input_another_output_or_a_model(config, command, capsys):
    shutil.copy("run/model.tar.gz", "other.tar.gz")
    shutil.copy("run/checkpoints/step_8/weights.safetensors", "w.safetensors")
    Path("plugin.py").touch()
    Path("link.jsonl").hardlink_to("dev.jsonl")
    before = contents(".")
    with pytest.raises(SystemExit, match="2"):
        main(argv=command.format(cwd=Path.cwd()).split())
    assert "output" in capsys.readouterr().err
    assert contents(".") == before


@pytest.mark.parametrize(
    ("stream", "mode", "command"),
    [("stdin", "r", "predict run - --output-file dev.jsonl"), ("stdout", "a", "predict run dev.jsonl")],
)
def test_redirected_streams_count_as_files(config, monkeypatch, stream, mode, command):
    before = contents(".")
    with open("dev.jsonl", mode) as file, monkeypatch.context() as patch, pytest.raises(SystemExit, match="2"):
        patch.setattr(sys, stream, file)
        main(argv=command.split())
    assert contents(".") == before


def test_a_folder_that_holds_only_the_commands_own_log_counts_as_empty(config, monkeypatch):
    Path("new").mkdir()
    with open("new/train.log", "w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        train_model(config, "new")
    assert Path("new/model.tar.gz").exists()


def test_an_earlier_output_in_the_run_directory_can_be_written_again(config):
    for name in ("dev.jsonl", "test.jsonl"):
        main(argv=["evaluate", "run", name, "--output-file", "run/scores.json", "--predictions-output-file", "run/p"])
    assert len(Path("run/p").read_text().splitlines()) == samples.SIZES["test"]
    assert "accuracy" in json.loads(Path("run/scores.json").read_text())
