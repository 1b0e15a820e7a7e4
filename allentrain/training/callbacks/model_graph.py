"""The graph of a model, read from autograd during a real step.

Tracing would run the model once more, which moves its metrics and batch norm's statistics, and fails on many models.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from allentrain.nn.containers import tensors_in
from allentrain.nn.fast_paths import Bystander


class GraphNode(NamedTuple):
    """The slashes in `name` nest it in its module. Only a parameter has a `shape`."""

    name: str
    operation: str
    inputs: list[str]
    shape: tuple[int, ...] | None


class GraphRecorder:
    """Notes which module each of autograd's nodes was made in, until `detach`."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._parameter_names = {id(parameter): name for name, parameter in model.named_parameters()}
        self._scopes: dict[Any, str] = {}
        self._hooks = []
        for name, module in model.named_modules():
            if name and not isinstance(module, torch.jit.ScriptModule):  # A scripted module takes no hooks.
                parent, _, _ = name.rpartition(".")
                before = Bystander(self._claim, parent)
                after = Bystander(self._claim, name)
                self._hooks.append(module.register_forward_pre_hook(before, with_kwargs=True))
                self._hooks.append(module.register_forward_hook(after))

    def detach(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _claim(self, scope: str, module: torch.nn.Module, *values: Any) -> None:
        """Gives `scope` every node behind the values that has none yet."""
        if not torch.compiler.is_compiling():
            self._scopes |= dict.fromkeys(_nodes_behind(values, self._scopes), scope)

    def graph_of(self, losses: Any) -> list[GraphNode]:
        """All that the gradient flows through on its way from the losses to the parameters."""
        nodes = list(_nodes_behind(losses, {}))
        names = {node: self._name(node, len(nodes) - index) for index, node in enumerate(nodes)}
        return [
            GraphNode(
                names[node],
                _operation(node),
                [names[source] for source, _ in node.next_functions if source is not None],
                tuple(node.variable.shape) if hasattr(node, "variable") else None,
            )
            for node in nodes
        ]

    def _name(self, node: Any, number: int) -> str:
        parameter = self._parameter_names.get(id(getattr(node, "variable", None)))
        path = parameter or f"{self._scopes.get(node, '')}.{_operation(node)}_{number}"
        return path.strip(".").replace(".", "/")


def _operation(node: Any) -> str:
    return "Parameter" if hasattr(node, "variable") else re.sub(r".*::|Backward\d*$", "", node.name())


def _nodes_behind(values: Any, known: Mapping[Any, str]) -> Iterator[Any]:
    waiting = [tensor.grad_fn for tensor in tensors_in(values)]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen and node not in known:
            seen.add(node)
            yield node
            waiting.extend(source for source, _ in node.next_functions)
