"""The settings that a sweep chooses among."""

import json
from dataclasses import dataclass
from itertools import product
from typing import Any

from allentrain.common import FromParams, JsonDict, Params
from allentrain.common.checks import ConfigurationError


@dataclass
class Range(FromParams):
    """Numbers from `low` to `high`: whole ones, if `integer` is set."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    integer: bool = False

    def distribution(self, optuna: Any) -> Any:
        if self.integer:
            return optuna.distributions.IntDistribution(int(self.low), int(self.high), self.log, int(self.step or 1))
        return optuna.distributions.FloatDistribution(self.low, self.high, self.log, self.step)


class SearchSpace:
    """Each dotted key has a list of values, or a `Range`.

    Optuna writes down what it is given, so it knows a listed value by the JSON of its form in `stored`.
    """

    def __init__(self, space: JsonDict, optuna: Any, stored: JsonDict) -> None:
        if not space:
            raise ConfigurationError(
                'The space is empty. Give dotted keys, as in {"trainer.optimizer.lr": [0.1, 0.01]}.'
            )
        self._choices: dict[str, JsonDict] = {}
        self.distributions = {}
        for key, values in space.items():
            try:
                if isinstance(values, list):
                    self._choices[key] = _by_label(values, stored[key])
                    self.distributions[key] = optuna.distributions.CategoricalDistribution(list(self._choices[key]))
                else:
                    numbers = Range.from_params(Params(values, f"{key}.").duplicate())
                    self.distributions[key] = numbers.distribution(optuna)
            except ValueError as error:
                raise ConfigurationError(f"The space of {key} is wrong: {error}") from None

    def overrides(self, chosen: JsonDict) -> JsonDict:
        return {key: self._choices[key][value] if key in self._choices else value for key, value in chosen.items()}

    def first(self) -> JsonDict:
        return {
            key: distribution.choices[0] if key in self._choices else distribution.low
            for key, distribution in self.distributions.items()
        }

    def landmarks(self, key: str) -> list[Any]:
        """All of a list, or the two ends of a range."""
        if key in self._choices:
            return list(self._choices[key])
        return [self.distributions[key].low, self.distributions[key].high]

    def is_grid(self) -> bool:
        return self._choices.keys() == self.distributions.keys()

    def grid(self) -> list[JsonDict]:
        if not self.is_grid():
            raise ConfigurationError("A grid needs a list of values for every key, not a range.")
        return [dict(zip(self._choices, values, strict=True)) for values in product(*self._choices.values())]


def _by_label(values: list[Any], stored: list[Any]) -> JsonDict:
    choices: JsonDict = {}
    for number, (value, stored_value) in enumerate(zip(values, stored, strict=True)):
        label = json.dumps(stored_value)
        differs_only_in_a_credential = label in choices
        choices[f"{label} #{number}" if differs_only_in_a_credential else label] = value
    return choices
