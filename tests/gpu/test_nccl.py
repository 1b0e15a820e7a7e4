"""The engines on CUDA, as far as one GPU goes. NCCL refuses two processes on one GPU, so each test has half of it."""

from functools import partial
from unittest.mock import patch

import pytest
import torch

from allentrain import distributed
from allentrain.distributed import Processes, collectives, group, run_on_processes
from allentrain.training.engines import gradient_sums, overlap
from tests import samples
from tests.ranks import assert_close, on_ranks, trained

pytestmark = pytest.mark.gpu
GPU = 0
COMMON = {
    "model.seq2vec_encoder": {"type": "boe", "embedding_dim": 10},
    "trainer.cuda_device": GPU,
    "trainer.optimizer": {"type": "sgd", "lr": 0.05},
    "trainer.num_epochs": 1,
    "data_loader.batch_size": 6,  # Five batches, so that the last step leaves one of two processes without any.
}
DDP_CASES = {
    "overlap": {},
    "sparse": {"model.text_field_embedder.token_embedders.tokens.sparse": True},
    "sharded_optimizer": {"trainer.engine": {"type": "ddp", "shard_optimizer": True}},
}
FSDP_CASES = {"fsdp": {"trainer.engine": {"type": "fsdp"}}}


def trained_on_gpu(params, run):
    with pytest.MonkeyPatch.context() as settings:
        settings.setattr(torch.backends.cudnn, "allow_tf32", False)
        weights, metrics = trained(params, run)
    assert {tensor.get_device() for tensor in weights.values()} == {GPU}
    return {name: tensor.cpu() for name, tensor in weights.items()}, metrics


def train_each(params, cases, folder):
    """For each case, its result and whether DistributedDataParallel took part."""
    gradient_sums.LEAST_TABLE_BYTES = 0
    results = {}
    for name, overrides in cases.items():
        with patch.object(overlap, "DistributedDataParallel", wraps=overlap.DistributedDataParallel) as wrap:
            results[name] = trained_on_gpu(params.with_overrides(overrides), folder / name), wrap.called
    return results


def as_if_among_others(*arguments):
    """A process that is alone skips every collective, so it is told that it is not."""
    distributed.is_distributed = collectives.is_distributed = lambda: True
    return train_each(*arguments)


def on_the_same_gpu(*arguments):
    group._device = GPU
    return train_each(*arguments)


def check(results, expected):
    for name, (result, has_overlapped) in results.items():
        assert_close(result, expected, 1e-4)
        assert has_overlapped == (name in ("overlap", "sharded_optimizer")), name


def test_the_collectives_of_a_job_of_one_go_through_nccl_and_change_nothing(data, tmp_path):
    params = samples.config(data, overrides=COMMON)
    work = partial(as_if_among_others, params, DDP_CASES | FSDP_CASES, tmp_path)
    (results,) = run_on_processes(work, 1, Processes([GPU], timeout_seconds=60))
    check(results, trained_on_gpu(params, tmp_path / "alone"))


def test_two_processes_that_share_a_gpu_over_gloo_equal_one(data, tmp_path):
    params = samples.config(data, overrides=COMMON)
    accumulating = params.with_overrides({"trainer.num_gradient_accumulation_steps": 2})
    expected = trained_on_gpu(accumulating, tmp_path / "alone")
    for results in on_ranks(2, on_the_same_gpu, params, DDP_CASES, tmp_path):
        check(results, expected)
