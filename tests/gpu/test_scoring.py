import json
import subprocess
import sys

import pytest
import torch

from allentrain.commands import main
from allentrain.models import BasicClassifier, load_archive
from allentrain.predictors import Predictor
from tests import samples

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bf16") / "run"
    settings = {"trainer.precision": "bf16", "trainer.cuda_device": 0, "evaluate_on_test": True}
    samples.train(samples.config(data, overrides=settings | {"test_data_path": str(data / "test.jsonl")}), folder)
    return folder


@pytest.mark.parametrize("command", ["evaluate", "predict"])
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ("cuda", True)),
        (["-o", '{"trainer.precision": "fp32"}'], ("cuda", False)),
        (["--cuda-device", "-1"], ("cpu", False)),
    ],
)
def test_an_archive_runs_on_the_gpu_in_the_precision_of_its_run(command, flags, expected, run, data, monkeypatch):
    seen = set()
    forward = BasicClassifier.forward

    def watched(model, tokens, label=None, **fields):
        seen.add((model._get_prediction_device().type, torch.is_autocast_enabled("cuda")))
        return forward(model, tokens, label, **fields)

    monkeypatch.setattr(BasicClassifier, "forward", watched)
    main(argv=[command, str(run), str(data / "dev.jsonl"), *flags])
    assert seen == {expected}


def test_a_new_process_gives_the_test_scores_of_the_run(run, data):
    command = [sys.executable, "-m", "allentrain", "evaluate", run, data / "test.jsonl"]
    scores = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    metrics = json.loads((run / "metrics.json").read_text())
    assert scores["loss"] == pytest.approx(metrics["test_loss"], rel=1e-4)


def test_a_gpu_predicts_in_larger_batches(run):
    on_cpu, on_gpu = (Predictor.from_archive(load_archive(run, device)) for device in (-1, 0))
    assert on_gpu.batch_size > on_cpu.batch_size


def test_running_out_of_memory_gives_the_remedy(run, data, monkeypatch, capsys):
    monkeypatch.setattr(BasicClassifier, "forward", lambda *arguments, **fields: torch.empty(2**40, device="cuda"))
    with pytest.raises(SystemExit) as stop:
        main(argv=["predict", str(run), str(data / "dev.jsonl")])
    assert stop.value.code == 2
    assert "The GPU ran out of memory. Tried to allocate" in capsys.readouterr().err
