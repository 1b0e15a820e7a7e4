"""What the other tests show on the CPU, on CUDA.

Run them with `pytest -m gpu`. With `--cuda-device=-1`, the CPU takes a GPU's paths, which tests these tests.
"""

import math
from contextlib import contextmanager
from functools import partial
from itertools import islice

import pytest
import torch

from allentrain.distributed import Processes, run_on_processes
from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from allentrain.predictors import Predictor
from allentrain.testing import assert_resumes_exactly
from tests import every_model, samples
from tests.ranks import assert_close, trained
from tests.traces import act_as_a_gpu

pytestmark = pytest.mark.gpu
SGD = {"type": "sgd", "lr": 0.05}
WARM_UP_ROUNDS = 3
"""To capture a graph waits, and that is done once a shape has come several times."""


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def on_cpu(result):
    return {name: tensor.cpu() for name, tensor in result[0].items()}, result[1]


def trained_on_own_gpu(params, run):
    torch.backends.cudnn.allow_tf32 = False
    return on_cpu(trained(params, run))


def briefly_with_sgd(params):
    """Adam would blow up the rounding errors in gradients that should be zero."""
    optimizers = [f"trainer.optimizers.{name}.optimizer" for name in params.params["trainer"].get("optimizers", {})]
    params = params.with_overrides(dict.fromkeys(["trainer.optimizer", *optimizers], None))
    settings = dict.fromkeys(["trainer.optimizer", *optimizers], SGD)
    return params.with_overrides(settings | {"trainer.max_steps": 6, "trainer.checkpointer": None})


def on_device(params, cuda_device, replay=False):
    return params.with_overrides({"trainer.cuda_device": cuda_device, "trainer.replay": replay})


@contextmanager
def refusing_waits(cuda_device):
    if cuda_device < 0:
        yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize("name", every_model.NAMES)
def test_a_gpu_trains_to_the_cpus_weights_and_its_archive_runs_on_both(
    config_of, name, replay, cuda_device, tmp_path, monkeypatch
):
    params = briefly_with_sgd(config_of(name))
    expected = trained(on_device(params, -1), tmp_path / "cpu")
    with monkeypatch.context() as patch:
        if cuda_device < 0:
            act_as_a_gpu(patch)
        assert_close(on_cpu(trained(on_device(params, cuda_device, replay), tmp_path / "gpu")), expected, 1e-3)
    if name == "reptile":  # It is validated on new labels, which an archive cannot score without adapting.
        return
    path = params.params["validation_data_path"]
    scores = evaluate_archive(load_archive(tmp_path / "cpu", -1), path)
    assert math.isfinite(scores["loss"])
    for device in (-1, cuda_device):
        archive = load_archive(tmp_path / "gpu", device)
        assert evaluate_archive(archive, path) == pytest.approx(scores, rel=1e-3, abs=1e-3)
        instances = list(islice(archive.validation_dataset_reader.read(path), 2))
        predictions = Predictor.from_archive(archive).predict_batch_instance(instances)
        assert len(predictions) == 2
        assert all(predictions)


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize("name", every_model.NOT_WAITING)
def test_the_training_passes_never_wait(config_of, name, replay, cuda_device, monkeypatch):
    if cuda_device < 0:
        act_as_a_gpu(monkeypatch)
    trainer = samples.build_trainer(on_device(config_of(name), cuda_device, replay))
    passes = every_model.first_passes(trainer)

    def run_passes():
        for objective, batch in passes:
            trainer.engine.clear_gradients()
            loss = trainer.engine.forward(objective, batch).value
            if loss.requires_grad:
                loss.backward()

    trainer.model.train()
    for _ in range(WARM_UP_ROUNDS):
        run_passes()
    with refusing_waits(cuda_device):
        run_passes()
    assert any(parameter.grad is not None for parameter in trainer.model.parameters())


def test_a_wait_would_be_noticed():
    with refusing_waits(0), pytest.raises(RuntimeError, match="synchroniz"):
        torch.ones(1, device="cuda").item()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_learns(data, tmp_path, precision, cuda_device):
    settings = {"trainer.cuda_device": cuda_device, "trainer.precision": precision, "trainer.num_epochs": 12}
    assert trained(samples.config(data, "crf_tagger", settings), tmp_path)[1]["best_validation_accuracy"] > 0.9


def test_a_resume_is_exact_with_deterministic_kernels(data, tmp_path, monkeypatch, cuda_device):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    bag = {"model.seq2vec_encoder": {"type": "boe", "embedding_dim": 10}, "model.dropout": 0.3, "trainer.max_steps": 5}
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        assert_resumes_exactly(
            on_device(samples.config(data, overrides=bag | {"trainer.optimizer": SGD}), cuda_device), tmp_path
        )
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("engine", ["ddp", "fsdp", "deepspeed"])
def test_two_gpus_equal_one_with_accumulation(data, tmp_path, engine):
    if torch.cuda.device_count() < 2:
        pytest.skip("NCCL needs a GPU for each process")
    params = samples.config(data, "crf_tagger", {"trainer.cuda_device": 0, "trainer.optimizer": SGD})
    expected = on_cpu(trained(params.with_overrides({"trainer.num_gradient_accumulation_steps": 2}), tmp_path / "one"))
    work = partial(trained_on_own_gpu, params.with_overrides({"trainer.engine": engine}), tmp_path / "two")
    assert_close(run_on_processes(work, 2, Processes([0, 1]))[0], expected, 1e-4)
