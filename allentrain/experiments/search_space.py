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
    """Each dotted key has a list of values, or a `Range`. Optuna is given a listed value as JSON."""

    def __init__(self, space: JsonDict, optuna: Any) -> None:
        if not space:
            raise ConfigurationError(
                'The space is empty. Give dotted keys, as in {"trainer.optimizer.lr": [0.1, 0.01]}.'
            )
        self._choices: dict[str, list[str]] = {}
        self.distributions = {}
        for key, values in space.items():
            try:
                if isinstance(values, list):
                    self._choices[key] = [json.dumps(each) for each in values]
                    self.distributions[key] = optuna.distributions.CategoricalDistribution(self._choices[key])
                else:
                    self.distributions[key] = Range.from_params(Params(values, f"{key}.").duplicate()).distribution(
                        optuna
                    )
            except ValueError as error:
                raise ConfigurationError(f"The space of {key} is wrong: {error}") from None

    def overrides(self, chosen: JsonDict) -> JsonDict:
        return {key: json.loads(value) if key in self._choices else value for key, value in chosen.items()}

    def first(self) -> JsonDict:
        return {
            key: self._choices[key][0] if key in self._choices else each.low for key, each in self.distributions.items()
        }

    def is_grid(self) -> bool:
        return self._choices.keys() == self.distributions.keys()

    def grid(self) -> list[JsonDict]:
        if not self.is_grid():
            raise ConfigurationError("A grid needs a list of values for every key, not a range.")
        return [dict(zip(self._choices, each, strict=True)) for each in product(*self._choices.values())]
