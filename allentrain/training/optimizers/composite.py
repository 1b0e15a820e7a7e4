"""Optimizers that hand each parameter to one of several others.

They hold all the groups and the state themselves, so schedules and checkpoints treat them like any other.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import torch

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.training.optimizers.optimizer import Optimizer, can_fuse, with_gradients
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
    def _assignments(self) -> Iterator[tuple[torch.optim.Optimizer, list[Group]]]:
        """Each inner optimizer, with the groups that it is to update."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        for optimizer, groups in self._assignments():
            optimizer.state = self.state
            optimizer.param_groups = groups
            optimizer.step()
        return loss


@Optimizer.register("dense_sparse_adam")
class DenseSparseAdam(_Composite):
    """torch's Adam for dense gradients, and its SparseAdam for sparse ones.

    Args:
        betas: How much of the running means of the gradient, and of its square, is kept at each update.
        eps: Added to the divisor of each step, so that it is never zero.
    """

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

    def _assignments(self) -> Iterator[tuple[torch.optim.Optimizer, list[Group]]]:
        yield self._dense, self._groups_for(self._dense, is_sparse=False)
        yield self._sparse, self._groups_for(self._sparse, is_sparse=True)

    def _groups_for(self, optimizer: Optimizer, is_sparse: bool) -> list[Group]:
        """Copies of the groups, with only the parameters that have that kind of gradient."""
        groups = []
        for group in self.param_groups:
            parameters = [parameter for parameter in with_gradients(group) if parameter.grad.is_sparse == is_sparse]
            groups.append(optimizer.defaults | group | {"params": parameters})
        return groups


@Optimizer.register("multi")
class MultiOptimizer(_Composite):
    """Updates different parameters with different optimizers, all in the same step.

    Args:
        optimizers: The optimizers, by name. The one named `default` takes every parameter that no group gives to
            another.
        parameter_groups: A list of `[[regex, ...], {optimizer_name: NAME, option: value}]`. The parameters whose names
            match go to that optimizer, with those options.
    """

    def __init__(
        self,
        model_parameters: ModelParameters,
        optimizers: dict[str, Annotated[Lazy[Optimizer], Supplies("model_parameters")]],
        parameter_groups: ParameterGroups,
    ) -> None:
        wanted = make_parameter_groups(model_parameters, parameter_groups)
        for group in wanted:
            group.setdefault("optimizer_name", "default")
        self.optimizers = _build_inner_optimizers(model_parameters, optimizers, wanted)
        groups: list[Group] = []
        for group in wanted:
            if group["params"]:
                groups.extend(self._complete(group))
        super().__init__(groups, {})
        for inner in self.optimizers.values():
            self.state.update(inner.state)

    def _complete(self, group: Group) -> Iterator[Group]:
        """Fills in the options of the group's optimizer, which may have groups of its own."""
        name = group["optimizer_name"]
        members = set(group["params"])
        check_options(group, self.optimizers[name].defaults | {"optimizer_name": name})
        for inner in self.optimizers[name].param_groups:
            if parameters := [parameter for parameter in inner["params"] if parameter in members]:
                yield inner | group | {"params": parameters}

    def add_param_group(self, param_group: Group) -> None:
        self.param_groups.append(param_group)  # Its own optimizer has checked it.

    def accepts(self, group: Group, is_sparse: bool) -> bool:
        return self.optimizers[group["optimizer_name"]].accepts(group, is_sparse)

    def _assignments(self) -> Iterator[tuple[torch.optim.Optimizer, list[Group]]]:
        for name, optimizer in self.optimizers.items():
            yield optimizer, [group for group in self.param_groups if group["optimizer_name"] == name]


def _build_inner_optimizers(
    model_parameters: ModelParameters, optimizers: Mapping[str, Lazy[Optimizer]], groups: list[Group]
) -> dict[str, Optimizer]:
    """Each with the parameters of the groups that name it. One whose groups are all empty is left out."""
    owners = {id(parameter): group["optimizer_name"] for group in groups for parameter in group["params"]}
    parameters_of: dict[str, ModelParameters] = {name: [] for name in optimizers}
    for name, parameter in model_parameters:
        owner = owners[id(parameter)]
        if owner not in optimizers:
            hint = suggest(owner, optimizers, "optimizers")
            raise ConfigurationError(f"{name} needs an optimizer named {owner!r}. {hint}")
        parameters_of[owner].append((name, parameter))
    named_by_groups = [group["optimizer_name"] for group in groups]
    built = {}
    for name, optimizer in optimizers.items():
        if name not in named_by_groups:
            raise ConfigurationError(f"No parameter group has the optimizer_name {name!r}.")
        if parameters_of[name]:
            selection = Selection(parameters_of[name], known_names(model_parameters))
            built[name] = optimizer.construct(model_parameters=selection)
    return built
