"""The two optimizers that AllenNLP took from Transformers, without that package."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError
from allentrain.training.optimizers.fused import FusedAdam
from allentrain.training.optimizers.optimizer import DenseOptimizer, Optimizer, can_fuse
from allentrain.training.optimizers.parameter_groups import ModelParameters, ParameterGroups, make_parameter_groups

# After this many steps, Adam's bias corrections are 1.
_LONG_RUN = 2.0**24


@Optimizer.register("huggingface_adamw")
class HuggingfaceAdamWOptimizer(FusedAdam, torch.optim.AdamW):
    """torch's AdamW with other defaults. Without `correct_bias` it is the Adam that BERT was trained with."""

    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 1e-05,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0.0,
        correct_bias: bool = True,
    ) -> None:
        self._correct_bias = correct_bias
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.AdamW.__init__(self, groups, lr, betas, eps, weight_decay, fused=can_fuse(model_parameters))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.defaults["correct_bias"] = self._correct_bias
        super().add_param_group(param_group)
        for parameter in () if param_group["correct_bias"] else param_group["params"]:
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            device = parameter.device if param_group["fused"] else "cpu"
            self.state[parameter] = {"step": torch.tensor(_LONG_RUN, device=device), **moments}


@Optimizer.register("huggingface_adafactor")
class HuggingfaceAdafactor(DenseOptimizer):
    """Adafactor (Shazeer and Stern 2018). torch's own has no momentum, and always scales its steps by the weights."""

    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float | None = None,
        eps: tuple[float, float] = (1e-30, 0.001),
        clip_threshold: float = 1.0,
        decay_rate: float = -0.8,
        beta1: float | None = None,
        weight_decay: float = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "eps": eps,
            "clip_threshold": clip_threshold,
            "decay_rate": decay_rate,
            "beta1": beta1,
            "weight_decay": weight_decay,
            "scale_parameter": scale_parameter,
            "relative_step": relative_step,
            "warmup_init": warmup_init,
        }
        super().__init__(make_parameter_groups(model_parameters, parameter_groups), defaults)
        for group in self.param_groups:
            if group["params"] and (group["lr"] is None) != group["relative_step"]:
                raise ConfigurationError("Give lr and set relative_step to false, or do neither.")
            if group["warmup_init"] and not group["relative_step"]:
                raise ConfigurationError("warmup_init needs relative_step.")
            if group["lr"] is None:
                group["lr"] = 0.0

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure and torch.enable_grad()(closure)()
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        state["step"] = step = state.get("step", 0) + 1

        def average(name: str, value: Tensor, weight: float) -> Tensor:
            if name not in state:
                state[name] = torch.zeros_like(value)
            return state[name].lerp_(value, weight)

        squares, weight = gradient.square() + group["eps"][0], step ** group["decay_rate"]
        if parameter.dim() > 1:
            rows = average("rows", squares.mean(-1, keepdim=True), weight)
            columns = average("columns", squares.mean(-2, keepdim=True), weight)
            change = gradient * (rows / rows.mean(-2, keepdim=True)).rsqrt() * columns.rsqrt()
        else:
            change = gradient * average("squares", squares, weight).rsqrt()
        rate = group["lr"] = _rate(group, step)
        if group["scale_parameter"]:
            rate = rate * _root_mean_square(parameter).clamp(min=group["eps"][1])
        change *= rate / (_root_mean_square(change) / group["clip_threshold"]).clamp(min=1)
        if group["beta1"] is not None:
            change = average("momentum", change, 1 - group["beta1"])
        parameter.mul_(1 - group["weight_decay"] * rate).sub_(change)


def _rate(group: dict[str, Any], step: int) -> Any:
    if not group["relative_step"]:
        return group["lr"]
    return min(1e-6 * step if group["warmup_init"] else 1e-2, step**-0.5)


def _root_mean_square(tensor: Tensor) -> Tensor:
    return tensor.square().mean().sqrt()
