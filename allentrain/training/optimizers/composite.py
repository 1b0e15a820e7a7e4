"""Optimizers that hand each parameter to one of several others.

They hold all the groups and the state themselves, so schedules and checkpoints treat them like any other.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import torch

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.training.optimizers.optimizer import Optimizer, can_fuse
from allentrain.training.optimizers.parameter_groups import (
    ModelParameters,
    ParameterGroups,
    Selection,
    check_options,
    known_names,
    make_parameter_groups,
)
from allentrain.training.optimizers.standard import AdamOptimizer, SparseAdamOptimizer

Group = dict[str, Any]


class _Composite(Optimizer):
    def _shares(self) -> Iterator[tuple[torch.optim.Optimizer, list[Group]]]:
        """Each inner optimizer, with the groups that it is to update."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure and closure()
        for optimizer, groups in self._shares():
            optimizer.state, optimizer.param_groups = self.state, groups
            optimizer.step()
        return loss


@Optimizer.register("dense_sparse_adam")
class DenseSparseAdam(_Composite):
    """torch's Adam for dense gradients, and its SparseAdam for sparse ones."""

    is_elementwise = True

    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "fused": can_fuse(model_parameters)}
        super().__init__(make_parameter_groups(model_parameters, parameter_groups), defaults)
        self._dense = AdamOptimizer([], lr=lr, betas=betas, eps=eps)
        self._sparse = SparseAdamOptimizer([])

    def _shares(self) -> Iterator[tuple[torch.optim.Optimizer, list[Group]]]:
        for optimizer, is_sparse in ((self._dense, False), (self._sparse, True)):
            groups = [optimizer.defaults | group for group in self.param_groups]
            for group in groups:
                group["params"] = [p for p in group["params"] if p.grad is not None and p.grad.is_sparse == is_sparse]
            yield optimizer, groups


@Optimizer.register("multi")
class MultiOptimizer(_Composite):
    """Each group names one of `optimizers` by its option `optimizer_name`; all other parameters go to `default`."""

    def __init__(
        self,
        model_parameters: ModelParameters,
        optimizers: dict[str, Annotated[Lazy[Optimizer], Supplies("model_parameters")]],
        parameter_groups: ParameterGroups,
    ) -> None:
        wanted = make_parameter_groups(model_parameters, parameter_groups)
        used = [group.setdefault("optimizer_name", "default") for group in wanted]
        owners = {id(parameter): group["optimizer_name"] for group in wanted for parameter in group["params"]}
        for name, parameter in model_parameters:
            if (owner := owners[id(parameter)]) not in optimizers:
                hint = suggest(owner, optimizers, "optimizers")
                raise ConfigurationError(f"{name} needs an optimizer named {owner!r}. {hint}")
        self.optimizers: dict[str, Optimizer] = {}
        for name, optimizer in optimizers.items():
            if chosen := [each for each in model_parameters if owners[id(each[1])] == name]:
                self.optimizers[name] = optimizer.construct(
                    model_parameters=Selection(chosen, known_names(model_parameters))
                )
            elif name not in used:
                raise ConfigurationError(f"No parameter group has the optimizer_name {name!r}.")
        super().__init__([part for group in wanted if group["params"] for part in self._complete(group)], {})
        for inner in self.optimizers.values():
            self.state.update(inner.state)

    def _complete(self, group: Group) -> Iterator[Group]:
        """Fills in the options of the group's optimizer, which may have groups of its own."""
        name, members = group["optimizer_name"], set(group["params"])
        check_options(group, self.optimizers[name].defaults | {"optimizer_name": name})
        for inner in self.optimizers[name].param_groups:
            if parameters := [parameter for parameter in inner["params"] if parameter in members]:
                yield inner | group | {"params": parameters}

    def add_param_group(self, param_group: Group) -> None:
        self.param_groups.append(param_group)  # Its own optimizer has checked it.

    def accepts(self, group: Group, is_sparse: bool) -> bool:
        return self.optimizers[group["optimizer_name"]].accepts(group, is_sparse)

    def _shares(self) -> Iterator[tuple[torch.optim.Optimizer, list[Group]]]:
        for name, optimizer in self.optimizers.items():
            yield optimizer, [group for group in self.param_groups if group["optimizer_name"] == name]
