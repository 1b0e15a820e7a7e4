"""Everything that a checkpoint holds, by name."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Protocol

import torch

from allentrain.training.engines import Engine
from allentrain.training.updates.optimization import Optimization


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


class ModelSwitches:
    """Which parameters are frozen and which modules are in evaluation mode, since callbacks may change both."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model

    def state_dict(self) -> dict[str, Any]:
        return {
            "frozen": [name for name, parameter in self._model.named_parameters() if not parameter.requires_grad],
            "evaluating": [name for name, module in self._model.named_modules() if not module.training],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        frozen = set(state["frozen"])
        evaluating = set(state["evaluating"])
        for name, parameter in self._model.named_parameters():
            parameter.requires_grad_(name not in frozen)
        for name, module in self._model.named_modules():
            module.training = name not in evaluating


class SavedState:
    """The weights, the optimizations, and any tracked parts. A part that a checkpoint lacks starts afresh."""

    def __init__(self, engine: Engine, optimizations: Mapping[str, Optimization]) -> None:
        self._engine = engine
        self._optimizations = optimizations
        self._parts: dict[str, Stateful] = {}

    def track(self, name: str, part: Stateful) -> None:
        if name in self._parts:
            raise ValueError(f"A part named {name!r} is already saved in the checkpoints.")
        self._parts[name] = part

    def of_learning(self) -> dict[str, Any]:
        """What updates change."""
        optimizations = {name: optimization.state_dict() for name, optimization in self._optimizations.items()}
        return {"weights": self._engine.weights(), "optimizations": optimizations}

    def of_everything(self) -> dict[str, Any]:
        return {**self.of_learning(), "parts": {name: part.state_dict() for name, part in self._parts.items()}}

    @contextmanager
    def weights_and_parts_preserved(self) -> Iterator[None]:
        """Undoes whatever changes them. The optimizations are left alone."""
        state: dict[str, Any] = deepcopy(self.of_everything() | {"optimizations": {}})
        try:
            yield
        finally:
            self.load(state)

    def load(self, state: dict[str, Any], reset: Collection[str] = ()) -> None:
        self._engine.load_weights(state["weights"])
        for name, optimization in self._optimizations.items():
            if name in state["optimizations"]:
                optimization.load_state_dict(state["optimizations"][name], reset)
        for name, part in self._parts.items():
            if name in state.get("parts", ()):
                part.load_state_dict(state["parts"][name])
