"""What the other tests show on the CPU, on CUDA. Run them with `pytest -m gpu`."""

from functools import partial

import pytest
import torch

from allentrain.distributed import Processes, run_on_processes
from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from allentrain.predictors import Predictor
from allentrain.testing import assert_resumes_exactly
from tests import pretrained, samples
from tests.ranks import assert_close, trained

pytestmark = pytest.mark.gpu
ON_GPU = {"trainer.cuda_device": 0, "trainer.optimizer": {"type": "sgd", "lr": 0.05}}


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def on_cpu(result):
    return {name: tensor.cpu() for name, tensor in result[0].items()}, result[1]


def trained_on_own_gpu(params, run):
    torch.backends.cudnn.allow_tf32 = False
    return on_cpu(trained(params, run))


@pytest.mark.parametrize("model", [*samples.MODELS, "bert"])
def test_a_gpu_trains_to_the_cpus_weights_and_its_archive_runs_on_both(data, tiny, tmp_path, model):
    if model == "bert":
        params = pretrained.classifier(data, tiny(model), ON_GPU, eval_mode=True)
    else:
        params = samples.config(data, model, ON_GPU)
    expected = trained(params.with_overrides({"trainer.cuda_device": -1}), tmp_path / "cpu")
    assert_close(on_cpu(trained(params, tmp_path / "gpu")), expected, 1e-3)
    for device in (-1, 0):
        archive = load_archive(tmp_path / "gpu", device)
        loss = evaluate_archive(archive, params["validation_data_path"])["loss"]
        assert loss == pytest.approx(expected[1]["best_validation_loss"], abs=1e-3)
        assert Predictor.from_archive(archive).predict("we saw Ada")


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_learns(data, tmp_path, precision):
    settings = {"trainer.cuda_device": 0, "trainer.precision": precision, "trainer.num_epochs": 12}
    assert trained(samples.config(data, "crf_tagger", settings), tmp_path)[1]["best_validation_accuracy"] > 0.9


def test_a_resume_is_exact_with_deterministic_kernels(data, tmp_path, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    bag = {"model.seq2vec_encoder": {"type": "boe", "embedding_dim": 10}, "model.dropout": 0.3, "trainer.max_steps": 5}
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        assert_resumes_exactly(samples.config(data, overrides=ON_GPU | bag), tmp_path)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("engine", ["ddp", "fsdp", "deepspeed"])
def test_two_gpus_equal_one_with_accumulation(data, tmp_path, engine):
    if torch.cuda.device_count() < 2:
        pytest.skip("NCCL needs a GPU for each process")
    params = samples.config(data, "crf_tagger", ON_GPU)
    expected = on_cpu(trained(params.with_overrides({"trainer.num_gradient_accumulation_steps": 2}), tmp_path / "one"))
    work = partial(trained_on_own_gpu, params.with_overrides({"trainer.engine": engine}), tmp_path / "two")
    assert_close(run_on_processes(work, 2, Processes([0, 1]))[0], expected, 1e-4)
