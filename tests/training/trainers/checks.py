"""What every variant of the trainer must pass. Each check takes a config of a few steps, and a folder.

    @pytest.mark.parametrize("check", checks.ALL)
    def test_has_what_the_core_promises(check, params, tmp_path):
        check(params, tmp_path)

Resuming costs the square of the number of steps, so keep to about six, over two epochs.
"""

import math

import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.testing import assert_resumes_exactly
from allentrain.training.engines import Engine
from tests import samples
from tests.ranks import assert_close, on_ranks, trained

ACCUMULATION = "trainer.num_gradient_accumulation_steps"


def resumes_on_one_process(params, folder):
    assert_resumes_exactly(params, folder)


def resumes_on_two_processes(params, folder):
    on_ranks(2, assert_resumes_exactly, _on_engine(params, "ddp"), folder)


def trains_under_bf16(params, folder):
    plain, _ = trained(params, folder / "fp32")
    result = trained(params.with_overrides({"trainer.precision": "bf16"}), folder / "bf16")
    _assert_has_trained(params, result)
    assert not _are_equal(result[0], plain), "bf16 changed nothing."


def trains_with_accumulation(params, folder):
    _assert_has_trained(params, trained(params.with_overrides({ACCUMULATION: 2}), folder / "run"))


def trains_under_fsdp(params, folder):
    """And to the same weights and metrics as under ddp."""
    _need_fsdp()
    expected = on_ranks(2, trained, _on_engine(params, "ddp"), folder / "ddp")[0]
    _assert_has_trained(params, expected)
    assert_close(on_ranks(2, trained, _on_engine(params, "fsdp"), folder / "fsdp")[0], expected, tolerance=1e-4)


def refuses_fsdp(params, folder, reason):
    """For a variant that cannot be sharded, in place of `trains_under_fsdp`. `reason` is a regex."""
    _need_fsdp()
    with pytest.raises(ConfigurationError, match=reason):
        on_ranks(2, trained, _on_engine(params, "fsdp"), folder / "run", dry_run=True)


def two_ranks_equal_accumulation(params, folder):
    """Not in `ALL`, as it holds only if the batches of a step do not depend on the number of processes."""
    expected = trained(params.with_overrides({ACCUMULATION: 2}), folder / "one")
    for result in on_ranks(2, trained, _on_engine(params.with_overrides({ACCUMULATION: 1}), "ddp"), folder / "two"):
        assert_close(result, expected)


UNSHARDED = [resumes_on_one_process, resumes_on_two_processes, trains_under_bf16, trains_with_accumulation]
ALL = [*UNSHARDED, trains_under_fsdp]


def _on_engine(params, engine):
    return params.with_overrides({"trainer.engine": engine})


def _need_fsdp():
    if "fsdp" not in Engine.list_available():
        pytest.skip("there is no fsdp engine")


def _assert_has_trained(params, result):
    weights, metrics = result
    assert metrics["skipped_updates"] == 0
    assert math.isfinite(metrics["training_loss"])
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert not _are_equal(weights, samples.build_trainer(params).model.state_dict()), "No weight moved."


def _are_equal(weights, others):
    return all(torch.equal(tensor, others[name]) for name, tensor in weights.items())
