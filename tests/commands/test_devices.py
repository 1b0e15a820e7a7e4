import json

import pytest
import torch

from allentrain import distributed
from allentrain.commands import main
from allentrain.common import Params
from allentrain.common.runtime import cuda_context
from allentrain.experiments.starter import write_starter_config
from allentrain.models import BasicClassifier, load_archive
from allentrain.predictors import Predictor
from tests import samples


@pytest.fixture
def arguments(data, archives, tmp_path):
    samples.config(data).to_file(tmp_path / "config.json")
    archive = archives["basic_classifier"]
    by_command = {
        "train": [tmp_path / "config.json", "-s", tmp_path / "run"],
        "evaluate": [archive, data / "dev.jsonl"],
        "predict": [archive, data / "dev.jsonl"],
        "report": [archive.parent, "--data", data / "dev.jsonl", "--output-file", tmp_path / "report.html"],
    }
    return {command: [command, *map(str, rest)] for command, rest in by_command.items()}


def refusal(argv, capsys):
    with pytest.raises(SystemExit) as stop:
        main(argv=argv)
    assert stop.value.code == 2
    return capsys.readouterr().err.partition("error: ")[2]


@pytest.mark.parametrize("command", ["evaluate", "predict", "report"])
def test_a_command_takes_the_gpu_that_training_would_unless_told_otherwise(command, arguments, monkeypatch, capsys):
    monkeypatch.setattr(distributed, "own_device", lambda: 99)
    assert "cuda_device is 99" in refusal(arguments[command], capsys)
    main(argv=[*arguments[command], "--cuda-device", "-1"])
    assert capsys.readouterr().out


def fill_the_gpu(*arguments, **fields):
    raise torch.OutOfMemoryError(
        "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 7.79 GiB of which 1.10 GiB is "
        "free. Including non-PyTorch memory, this process has 6.68 GiB memory in use."
    )


@pytest.mark.parametrize(
    ("command", "remedies"),
    [
        ("train", ["batch_size", "accumulation", "activation_checkpointing", "precision", "trainer.replay"]),
        ("evaluate", ["--batch-size", "--cuda-device -1"]),
        ("predict", ["--batch-size", "--cuda-device -1"]),
        ("report", ["--cuda-device -1"]),
    ],
)
def test_a_full_gpu_gets_a_few_lines_with_the_remedy(command, remedies, arguments, monkeypatch, capsys):
    monkeypatch.setattr(BasicClassifier, "forward", fill_the_gpu)
    message = refusal(arguments[command], capsys)
    assert message.startswith("The GPU ran out of memory. Tried to allocate 2.00 GiB")
    assert all(remedy in message for remedy in remedies)
    assert len(message.splitlines()) <= 5


def test_a_full_host_gets_no_remedy_that_is_for_a_gpu(arguments, monkeypatch, capsys):
    monkeypatch.setattr(BasicClassifier, "forward", lambda *arguments, **fields: torch.empty(2**55))
    message = refusal(arguments["predict"], capsys)
    assert message.split() == "This machine ran out of memory. Try a smaller --batch-size.".split()  # noqa: SIM905


def test_another_fault_is_not_taken_for_a_lack_of_memory(arguments, monkeypatch):
    monkeypatch.setattr(BasicClassifier, "forward", lambda *arguments, **fields: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        main(argv=arguments["predict"])


@pytest.mark.parametrize(
    ("overrides", "device"),
    [({}, 0), ({"trainer.cuda_device": -1}, -1), ({"data_loader.num_workers": 1}, -1)],
)
def test_the_gpu_is_started_early_only_for_a_run_that_uses_it_and_does_not_fork(
    overrides, device, arguments, monkeypatch
):
    started = []
    monkeypatch.setattr(cuda_context, "start_in_background", started.append)
    main(argv=[*arguments["train"], "--dry-run", "-o", json.dumps({"trainer.cuda_device": None} | overrides)])
    assert started == [device]


def test_an_archive_knows_the_precision_of_its_validation_and_the_cpu_stays_in_fp32(data, tmp_path):
    samples.train(samples.config(data, overrides={"trainer.precision": "bf16"}), tmp_path)
    archives = [load_archive(tmp_path, overrides=changes) for changes in ({}, {"trainer.precision": "fp32"})]
    assert [archive.model.precision_on_gpu for archive in archives] == ["bf16", "fp32"]
    first, second = (Predictor.from_archive(archive).predict("we saw Oslo") for archive in archives)
    assert first == second


def test_a_starter_config_takes_the_quickest_precision(data, tmp_path):
    write_starter_config(data / "train.jsonl", tmp_path / "config.jsonnet")
    assert Params.from_file(tmp_path / "config.jsonnet")["trainer"]["precision"] == "auto"
