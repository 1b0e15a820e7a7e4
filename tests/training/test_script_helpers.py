"""What AllenNLP's hand-written training loops call."""

import logging

import pytest
import torch

from allentrain.training import util
from tests import samples
from tests.training.scripted import Scripted


def test_the_trainer_clips_gradients_on_request_as_torch_does():
    trainer = samples.line_trainer([[0, 0]], grad_norm=2.5, grad_clipping=1.75)
    reference = torch.nn.Parameter(torch.zeros(2))
    for parameter in (trainer.model.weight, reference):
        parameter.grad = torch.tensor([3.0, -4.0])
    assert trainer.rescale_gradients() == pytest.approx(torch.nn.utils.clip_grad_norm_(reference, 2.5).item())
    trainer.clip_gradient()
    torch.nn.utils.clip_grad_value_(reference, 1.75)
    torch.testing.assert_close(trainer.model.weight.grad, reference.grad)


def test_get_metrics_adds_the_mean_losses_to_the_models_own():
    metrics = util.get_metrics(Scripted(), 6.0, 3.0, 1.5, None, num_batches=3)
    assert metrics == {"score": 0, "steps": 0, "loss": 2.0, "batch_loss": 1.5, "reg_loss": 1.0}


def test_frozen_and_tunable_names_are_logged_apart(caplog):
    layer = torch.nn.Linear(1, 1)
    layer.bias.requires_grad_(False)
    with caplog.at_level(logging.INFO, logger="allentrain"):
        util.log_frozen_and_tunable_parameter_names(layer)
    assert caplog.messages == ["Frozen parameters: bias", "Tunable parameters: weight"]
