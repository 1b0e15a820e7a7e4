"""One process needs nothing that only POSIX or glibc has, and no particular locale."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch

from allentrain.common.checks import DataError
from allentrain.common.files.tar import unpack
from allentrain.models import load_archive
from tests import samples

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds the files in use through /proc")
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "OMP_NUM_THREADS": "1"}


def without_posix(*commands, **options):
    arguments = [json.dumps(list(map(str, command))) for command in commands]
    script = Path(__file__).with_name("without_posix.py")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", "timeout": 300} | options
    return subprocess.run([sys.executable, script, *arguments], env=os.environ | ASCII_LOCALE, **options)


def test_help():
    result = without_posix(["--help"])
    assert result.returncode == 0, result.stderr
    assert "fine-tune" in result.stdout


def test_train_recover_evaluate_and_predict_give_what_they_give_here(data, tmp_path):
    for split in ("train", "dev"):
        text = (data / f"{split}.jsonl").read_text().replace("Oslo", "Łódź").replace("LOC", "地名")
        (tmp_path / f"{split}.jsonl").write_text(text, encoding="utf-8")
    settings = {"data_loader.num_workers": 2, "trainer.checkpointer.keep_most_recent_by_count": 1}
    params = samples.config(tmp_path, overrides=settings | {"trainer.num_epochs": 4, "write_predictions": True})
    params.to_file(config := tmp_path / "config.json")
    run, dev = tmp_path / "run", tmp_path / "dev.jsonl"
    reader, closed_pipe = os.pipe()
    os.close(reader)
    result = without_posix(
        ["train", config, "-s", run, "-o", '{"trainer.num_epochs": 1}'],
        ["train", config, "-s", run, "-o", '{"trainer.num_epochs": 2}', "--force"],
        ["train", config, "-s", run, "--recover"],
        ["evaluate", run, dev, "--output-file", tmp_path / "scores", "--predictions-output-file", tmp_path / "all"],
        ["predict", run, dev, "--output-file", tmp_path / "predictions"],
        ["fine-tune", run, dev, "-s", tmp_path / "tuned", "--validation-data-path", dev],
    )
    assert result.returncode == 0, result.stderr
    model, metrics = samples.train(params, tmp_path / "here")
    torch.testing.assert_close(load_archive(run).model.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert json.loads((tmp_path / "scores").read_text())["loss"] == pytest.approx(metrics["best_validation_loss"])
    predictions = list(map(json.loads, (tmp_path / "predictions").read_bytes().splitlines()))
    assert {prediction["label"] for prediction in predictions} == {"PER", "地名"}
    assert without_posix(["predict", run, dev], stdout=closed_pipe).returncode == 141
    os.close(closed_pipe)


@pytest.mark.parametrize("name", ["..\\outside", "C:\\outside", "\\\\host\\share\\outside"])
def test_an_archives_names_stay_inside_its_folder_on_windows_too(tmp_path, name):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(DataError, match="outside its folder"):
        unpack(tmp_path / "model.tar.gz", tmp_path / "unpacked")
