import pytest

from allentrain.testing import assert_resumes_exactly
from tests import samples

EVERYTHING_ON = {
    "model.dropout": 0.3,
    "trainer.num_gradient_accumulation_steps": 3,
    "trainer.moving_average": {"decay": 0.9},
    "trainer.grad_norm": 1.0,
    "trainer.gradient_noise": {},
    "trainer.num_epochs": 3,
}


@pytest.mark.parametrize("model", ["basic_classifier", "crf_tagger"])
def test_resume_matches_unbroken_run(data, tmp_path, model):
    assert assert_resumes_exactly(samples.config(data, model, EVERYTHING_ON), tmp_path) == 9
