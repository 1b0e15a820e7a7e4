"""However a batch is split, the answer is the same."""

import pytest
import torch

from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from tests import samples

OPTIMIZERS = {"sgd": {"type": "sgd", "lr": 0.05, "momentum": 0.5}, "adam": {"type": "adam", "lr": 0.002}}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("model", samples.MODELS)
def test_four_batches_of_3_equal_one_of_12(data, tmp_path, model, optimizer):
    """The 29 sentences are of unequal length, and leave a last group of 5: one batch of 3 and one of 2."""

    def trained(batch_size, accumulation):
        overrides = {
            "data_loader.batch_size": batch_size,
            "trainer.num_gradient_accumulation_steps": accumulation,
            "trainer.optimizer": OPTIMIZERS[optimizer],
            "trainer.grad_norm": 2.0,
            "model.regularizer": {"regexes": [["weight", {"type": "l2", "alpha": 0.01}]]},
        }
        run = tmp_path / f"{batch_size}x{accumulation}"
        trained_model, metrics = samples.train(samples.config(data, model, overrides), run)
        return trained_model.state_dict(), metrics["training_loss"]

    whole = trained(12, 1)
    torch.testing.assert_close(trained(3, 4), whole, atol=1e-5, rtol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(trained(3, 1), whole, atol=1e-3, rtol=0)


def test_a_loss_weight_counts_tokens_across_batches():
    class Weighted(samples.Line):
        def forward(self, x):
            return super().forward(x[:, :1]) | {"loss_weight": x[0, 1]}

    trainer = samples.line_trainer([[1.0, 1.0], [5.0, 3.0]], Weighted(), num_gradient_accumulation_steps=2)
    trainer.train()
    assert trainer.model.weight.item() == pytest.approx(-(1 * 1 + 5 * 3) / 4)


@pytest.mark.parametrize("model", samples.MODELS)
def test_validation_scores_do_not_depend_on_batch_size(data, tmp_path, model):
    params = samples.config(data, model)
    _, metrics = samples.train(params, tmp_path)
    archive = load_archive(tmp_path)
    for batch_size in (1, 3, 100):
        scores = evaluate_archive(archive, params["validation_data_path"], batch_size=batch_size)
        assert scores == pytest.approx({name: metrics[f"best_validation_{name}"] for name in scores}, abs=1e-5)
