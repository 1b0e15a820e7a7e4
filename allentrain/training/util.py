"""Helpers for training scripts that are written by hand."""

import logging
from collections.abc import Mapping

import torch

from allentrain.common import Params
from allentrain.models import Model
from allentrain.nn.randomness import seed_each_generator
from allentrain.nn.util import get_frozen_and_tunable_parameter_names

logger = logging.getLogger(__name__)


def prepare_environment(params: Params) -> None:
    """Takes the three seeds out of a config, and seeds the global generators with them."""
    first = params.pop("random_seed", 13370)
    seed_each_generator(first, params.pop("numpy_seed", first), params.pop("pytorch_seed", first))


def log_frozen_and_tunable_parameter_names(model: torch.nn.Module) -> None:
    frozen, tunable = get_frozen_and_tunable_parameter_names(model)
    logger.info("Frozen parameters: %s", ", ".join(frozen) or "none")
    logger.info("Tunable parameters: %s", ", ".join(tunable) or "none")


def description_from_metrics(metrics: Mapping[str, float]) -> str:
    """For a progress bar. Names that start with an underscore are left out."""
    return ", ".join(f"{name}: {value:.4f}" for name, value in metrics.items() if not name.startswith("_")) + " ||"


def get_metrics(
    model: Model,
    total_loss: float,
    total_reg_loss: float | None,
    batch_loss: float | None,
    batch_reg_loss: float | None,
    num_batches: int,
    reset: bool = False,
) -> dict[str, float]:
    """The model's metrics, with the means of the totals over the batches."""
    losses = {"loss": total_loss / max(1, num_batches), "batch_loss": batch_loss}
    if total_reg_loss is not None:
        losses |= {"reg_loss": total_reg_loss / max(1, num_batches), "batch_reg_loss": batch_reg_loss}
    return model.get_metrics(reset=reset) | {name: value for name, value in losses.items() if value is not None}
