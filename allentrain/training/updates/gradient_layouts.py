"""Whether an optimizer can take its parameters' gradients, which may be sparse or dense."""

from collections.abc import Mapping

import torch
from torch.nn import Parameter

from allentrain.common.checks import ConfigurationError
from allentrain.training.optimizers import Optimizer


def seems_to_take_gradients(optimizer: torch.optim.Optimizer, model: torch.nn.Module) -> bool:
    """Judges by the modules' `sparse` flags. Only a backward pass can tell: a table may be tied, or never used."""
    if not isinstance(optimizer, Optimizer):
        return True
    tables = [module for module in model.modules() if getattr(module, "sparse", None) is True]
    sparse = {parameter for table in tables for parameter in table.parameters(recurse=False)}
    return all(
        optimizer.accepts(group, parameter in sparse)
        for group in optimizer.param_groups
        for parameter in group["params"]
        if parameter.requires_grad
    )


def check_takes_gradients(optimizer: torch.optim.Optimizer, parameters: Mapping[str, Parameter]) -> None:
    """Of the gradients that the parameters have now."""
    if not isinstance(optimizer, Optimizer):
        return
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if parameter.grad is None or optimizer.accepts(group, parameter.grad.is_sparse):
                continue
            name = next((name for name, named in parameters.items() if named is parameter), "A parameter")
            layout = "sparse" if parameter.grad.is_sparse else "dense"
            raise ConfigurationError(
                f"{name} has a {layout} gradient, which its optimizer cannot take.\n"
                "dense_sparse_adam takes both kinds, and so do sgd and adagrad without weight_decay."
            )
