"""An average of the weights over training, which is validated and archived in their place."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, override

import torch

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError

NamedParameters = Iterable[tuple[str, torch.nn.Parameter]]


class MovingAverage(Registrable):
    """Keeps a shadow of each parameter, in at least fp32: small steps vanish in half precision."""

    default_implementation = "exponential"

    def __init__(self, parameters: NamedParameters) -> None:
        self._parameters = list(parameters)
        self._shadows = {
            name: parameter.detach().to(torch.promote_types(parameter.dtype, torch.float32), copy=True)
            for name, parameter in self._parameters
        }
        self._backups: dict[str, torch.Tensor] = {}
        self.num_updates = 0

    def apply(self, num_updates: int | None = None) -> None:
        """Takes the current weights into the average."""
        raise NotImplementedError

    def update(self) -> None:
        self.num_updates += 1
        self.apply(self.num_updates)

    @torch.no_grad()
    def assign_average_value(self) -> None:
        for name, parameter in self._parameters:
            self._backups[name] = parameter.detach().clone()
            parameter.copy_(self._shadows[name])

    @torch.no_grad()
    def restore(self) -> None:
        for name, parameter in self._parameters:
            if name in self._backups:
                parameter.copy_(self._backups.pop(name))

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        if self._backups:  # Already swapped in.
            yield
            return
        try:
            self.assign_average_value()
            yield
        finally:
            self.restore()

    def state_dict(self) -> dict[str, Any]:
        return {"shadows": self._shadows, "num_updates": self.num_updates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, shadow in self._shadows.items():
            shadow.copy_(state_dict["shadows"][name])
        self.num_updates = state_dict["num_updates"]


@MovingAverage.register("exponential")
class ExponentialMovingAverage(MovingAverage):
    """An average of the weights in which recent updates count most. It is validated and archived in their place.

    Args:
        decay: How much of the average is kept at each update. The rest comes from the current weights.
        numerator: After n updates the decay is at most (`numerator` + n) / (`denominator` + n), so that the first
            weights soon fade.
        denominator: The other number in the limit that `numerator` describes. A larger one keeps the decay low for
            longer.
    """

    def __init__(
        self, parameters: NamedParameters, decay: float = 0.9999, numerator: float = 1.0, denominator: float = 10.0
    ) -> None:
        if not 0 <= decay <= 1:
            raise ConfigurationError(f"decay must be from 0 to 1, not {decay}.")
        super().__init__(parameters)
        self._decay = decay
        self._numerator = numerator
        self._denominator = denominator

    @override
    def apply(self, num_updates: int | None = None) -> None:
        decay = self._decay
        if num_updates is not None:
            decay = min(decay, (self._numerator + num_updates) / (self._denominator + num_updates))
        weights = [parameter.detach().to(self._shadows[name].dtype) for name, parameter in self._parameters]
        torch._foreach_lerp_(list(self._shadows.values()), weights, 1 - decay)
