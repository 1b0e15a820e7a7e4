"""Which parameters train, and which modules behave as in training."""

import logging
from collections.abc import Collection, Sequence

import torch

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.util import matches_any

logger = logging.getLogger(__name__)


def check_regexes(regexes: Sequence[str], names: Collection[str], key: str) -> None:
    """Refuses the regexes under the config key `key` if they match no parameter, and warns of each that is idle.

    One idle regex is no error, as lists such as `["bias", "LayerNorm", "layer_norm"]` are written to fit any model.
    """
    idle = [regex for regex in regexes if not any(matches_any([regex], name) for name in names)]
    if len(idle) == len(regexes):
        hint = suggest(regexes[0] if regexes else "", names, "parameters", 10)
        raise ConfigurationError(f"{key} matches no parameter with {list(regexes)}.\n{hint}")
    for regex in idle:
        logger.warning("No parameter matches %r, in %s.", regex, key)


def matching_parameters(model: torch.nn.Module, regexes: Sequence[str], key: str) -> dict[str, torch.nn.Parameter]:
    """The parameters that the regexes under the config key `key` name. It is a mistake if they name none."""
    parameters = dict(model.named_parameters())
    if regexes:
        check_regexes(regexes, parameters, key)
    return {name: parameter for name, parameter in parameters.items() if matches_any(regexes, name)}


def enter_training_mode(model: torch.nn.Module) -> None:
    """Like `model.train()`, but a frozen module that was put in evaluation mode stays so."""
    kept = [module for module in model.modules() if model.training and not module.training and _is_frozen(module)]
    model.train()
    for module in kept:
        module.eval()


def _is_frozen(module: torch.nn.Module) -> bool:
    trains = [parameter.requires_grad for parameter in module.parameters()]
    return bool(trains) and not any(trains)


def summarize_parameters(model: torch.nn.Module) -> str:
    """A table of each parameter's name, shape, size and whether it trains."""
    parameters = dict(model.named_parameters())
    width = max(map(len, parameters), default=0)
    lines = []
    for name, parameter in parameters.items():
        shape = " x ".join(map(str, parameter.shape))
        note = "" if parameter.requires_grad else "  frozen"
        lines.append(f"{name:<{width}}  {shape:>16}  {parameter.numel():>12,}{note}")
    total = sum(parameter.numel() for parameter in parameters.values())
    trainable = sum(parameter.numel() for parameter in parameters.values() if parameter.requires_grad)
    return "\n".join([*lines, f"{total:,} parameters, of which {trainable:,} train."])
