import pytest

from tests import samples
from tests.ranks import assert_close, on_ranks, trained


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("model", samples.MODELS)
def test_ranks_equal_one_process_with_accumulation(data, tmp_path, model, size):
    params = samples.config(data, model)
    expected = trained(params.with_overrides({"trainer.num_gradient_accumulation_steps": size}), tmp_path / "one")
    for result in on_ranks(size, trained, params, tmp_path / "many"):
        assert_close(result, expected)
