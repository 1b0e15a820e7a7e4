"""A batch's loss, with what is needed to combine it with other batches'."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from allentrain.common.checks import ConfigurationError
from allentrain.common.config.signatures import signature_of
from allentrain.data import TensorDict
from allentrain.models.model import Model, Outputs
from allentrain.nn.host import on_host
from allentrain.nn.util import get_batch_size

WEIGHT_KEY = "loss_weight"


@dataclass
class Loss:
    """`value` is a mean over `weight` things or, if `is_sum`, their sum. It is `None` for a batch with no labels.

    `penalty` is the regularizer's, and counts once in an update however the batch was split.
    """

    value: Tensor | None
    weight: float
    is_sum: bool = False
    penalty: Tensor | None = None
    outputs: Outputs = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, batch: TensorDict, weight_key: str | None = None, **arguments: Any) -> "Loss":
        """Runs the model on the batch, and on any further `arguments`."""
        return cls.among(run_model(model, {**batch, **arguments}), model, batch, weight_key)

    @classmethod
    def among(cls, outputs: Outputs, model: Model, batch: TensorDict, weight_key: str | None = None) -> "Loss":
        """Finds the loss and its weight in the model's outputs for the batch."""
        if not isinstance(outputs, dict):
            raise ConfigurationError(
                f"{type(model).__name__}.forward must return a dict, not {type(outputs).__name__}."
            )
        if weight_key and weight_key not in outputs:
            raise ConfigurationError(f"batch_weight_key is {weight_key!r}, but the model returns {', '.join(outputs)}.")
        weight = outputs.get(weight_key or WEIGHT_KEY)
        if weight is None:
            weight = get_batch_size(batch)
        is_sum = getattr(model, "loss_reduction", "mean") == "sum"
        return cls(outputs.get("loss"), _to_float(weight), is_sum, outputs=outputs)

    def scalars(self) -> dict[str, Tensor | float]:
        """The loss, the penalty, and the other outputs that are one number."""
        numbers = {name: value for name, value in self.outputs.items() if name != WEIGHT_KEY}
        numbers |= {"loss": self.value, "reg_loss": self.penalty}
        return {name: value for name, value in numbers.items() if _is_scalar(value)}

    def means(self) -> dict[str, float]:
        """The `scalars` to report, each as a mean over `weight`."""
        return self._as_means({name: _to_float(value) for name, value in self.scalars().items()})

    def unread_means(self) -> dict[str, Any]:
        """As `means`, but a GPU's numbers stay there. This is for an objective, which runs before the backward pass."""
        return self._as_means({name: _unread(value) for name, value in self.scalars().items()})

    def _as_means(self, scalars: dict[str, Any]) -> dict[str, Any]:
        if self.is_sum and self.weight and "loss" in scalars:
            return scalars | {"loss": scalars["loss"] / self.weight}
        return scalars


def run_model(model: Model, batch: TensorDict) -> Outputs:
    try:
        return model(**batch)
    except TypeError:
        _check_fields_fit(model, batch)
        raise


def _is_scalar(value: Any) -> bool:
    return value.dim() == 0 if isinstance(value, Tensor) else isinstance(value, float | int)


def _unread(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) and not value.is_cpu else _to_float(value)


def _to_float(value: Any) -> float:
    return float(on_host(value).item() if isinstance(value, Tensor) else value)


def _check_fields_fit(model: Model, batch: TensorDict) -> None:
    try:
        signature_of(model.forward).bind(**batch)
    except TypeError as error:
        raise ConfigurationError(
            f"The reader's fields ({', '.join(batch)}) do not fit {type(model).__name__}.forward: {error}."
        ) from None
