"""All the metrics of a model, handled as one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.metrics.metric import Metric

States = dict[str, dict[str, Any]]


class MetricSet:
    """The metrics held by a module and its submodules, in attributes or in dicts and lists, plus any `others`."""

    def __init__(self, module: torch.nn.Module, **others: Metric) -> None:
        self._module = module
        self._others = others

    def by_name(self) -> dict[str, Metric]:
        found = dict(self._others)
        for prefix, module in self._module.named_modules():
            for name, value in vars(module).items():
                if name not in ("_parameters", "_buffers", "_modules"):
                    found.update(_find(f"{prefix}.{name}", value))
        return found

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Whatever the block does to the metrics is undone."""
        states = self.local_states()
        try:
            yield
        finally:
            self.load(states)

    def reset(self) -> None:
        for metric in self.by_name().values():
            metric.reset()

    def merge_over_ranks(self) -> None:
        """Gives every rank the state of all. A collective; read the metrics with `reset=True` after it."""
        if distributed.is_distributed():
            self.check_declared()
            self.load(self.merged(distributed.all_gather(self.local_states())))

    def check_declared(self) -> None:
        for name, metric in self.by_name().items():
            if not metric.declared_state and metric.state_dict():
                raise ConfigurationError(f"The metric {name[1:]} cannot be merged. Declare its state with add_state.")

    def state_dict(self) -> dict[str, Any]:
        return {"ranks": distributed.all_gather(self.local_states())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # Dealt out like cards, so that nothing is lost or counted twice on another number of ranks.
        share = state["ranks"][distributed.rank() :: distributed.world_size()]
        if share:
            self.load(self.merged(share))

    def local_states(self) -> States:
        return {name: metric.state_dict() for name, metric in self.by_name().items()}

    def merged(self, ranks: list[States]) -> States:
        return {
            name: metric.merge_states([states[name] for states in ranks])
            for name, metric in self.by_name().items()
            if name in ranks[0]
        }

    def load(self, states: States) -> None:
        for name, metric in self.by_name().items():
            if name in states:
                metric.load_state_dict(states[name])


def _find(name: str, value: Any, depth: int = 2) -> Iterator[tuple[str, Metric]]:
    if isinstance(value, Metric):
        yield name, value
    elif depth and isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, item in members:
            yield from _find(f"{name}.{key}", item, depth - 1)
