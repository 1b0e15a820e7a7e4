"""For models that are built around other whole models."""

from typing import Any

from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.models.model import Model, Outputs
from allentrain.nn.util import get_batch_size

_READ_BY_PREDICTORS = ("for_task", "default_predictor", "label_encoding", "label_namespace")


def find_layer(model: Model, name: str) -> Any:
    """The submodule of that name, which must be able to tell its output's size."""
    layers = {path: module for path, module in model.named_modules() if hasattr(module, "get_output_dim")}
    if name not in layers:
        raise ConfigurationError(f"{type(model).__name__} has no layer {name!r}. {suggest(name, layers, 'layers', 10)}")
    return layers[name]


def run_with_features(model: Model, layer: str, inputs: dict[str, Any]) -> tuple[Outputs, Tensor]:
    """The model's outputs, as from `run`, and what that layer gave on the way."""
    seen: list[Tensor] = []

    def keep(module: nn.Module, arguments: Any, output: Tensor) -> None:
        seen.append(output)

    with model.get_submodule(layer).register_forward_hook(keep):
        outputs = run(model, inputs)
    if len(seen) != 1:
        raise ConfigurationError(f"The layer {layer!r} must run once for a batch, and it ran {len(seen)} times.")
    return outputs, seen[0]


def run(model: Model, inputs: dict[str, Any]) -> Outputs:
    """The model's outputs. A loss that is a sum becomes a mean, so that it can stand beside any other."""
    outputs = model(**inputs)
    if model.loss_reduction == "sum" and "loss" in outputs:
        return outputs | {"loss": outputs["loss"] / outputs.get("loss_weight", get_batch_size(inputs))}
    return outputs


def refuse_regularizers(**parts: Model) -> None:
    """Only the outermost model's penalty is added to the loss."""
    for name, part in parts.items():
        if part._regularizer is not None:
            raise ConfigurationError(f"Move {name}'s regularizer to the top of the model, where it takes effect.")


def predict_like(model: Model, part: Model) -> None:
    """Has predictors treat `model` as they would treat the part that gives its outputs."""
    for name in _READ_BY_PREDICTORS:
        if hasattr(part, name):
            setattr(model, name, getattr(part, name))
