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
    """torch's AdamW with defaults for fine-tuning: a low rate, and no weight decay.

    Args:
        weight_decay: Each update shrinks the weights by this fraction times the learning rate, whatever their gradient.
        correct_bias: Makes up for the running means' start at zero, as Adam usually does. Without it, this is the Adam
            that BERT was trained with.
    """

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
        if param_group["correct_bias"]:
            return
        for parameter in param_group["params"]:
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            device = parameter.device if param_group["fused"] else "cpu"
            self.state[parameter] = {"step": torch.tensor(_LONG_RUN, device=device), **moments}


@Optimizer.register("huggingface_adafactor")
class HuggingfaceAdafactor(DenseOptimizer):
    """Adafactor (Shazeer and Stern 2018), which saves memory by keeping statistics for a matrix's rows and columns
    only.

    torch's own has no momentum, and always scales its steps by the weights.

    Args:
        lr: The learning rate. Give it if, and only if, `relative_step` is false.
        eps: Two small numbers: one that is added to each squared gradient, and the least size that `scale_parameter`
            takes a parameter to have.
        clip_threshold: A step whose root mean square, before the rate is applied, is above this is scaled down to it.
        decay_rate: At update n, the new squared gradient has the weight n to this power in its running mean.
        beta1: Adds momentum: how much of a running mean of the steps is kept at each update. That takes as much memory
            again as the weights.
        weight_decay: Each update shrinks the weights by this fraction times the learning rate, whatever their gradient.
        scale_parameter: Multiplies each parameter's rate by the root mean square of its weights.
        relative_step: The optimizer sets its own rate: at update n, the lesser of 0.01 and 1 / √n. It then takes no
            `lr` and no schedule.
        warmup_init: With `relative_step`, the rate at update n is the lesser of n millionths and 1 / √n, and so rises
            at first.
    """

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
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        step = state.get("step", 0) + 1
        state["step"] = step
        square_offset, least_scale = group["eps"]

        def average(name: str, value: Tensor, weight: float) -> Tensor:
            if name not in state:
                state[name] = torch.zeros_like(value)
            return state[name].lerp_(value, weight)

        squares = gradient.square() + square_offset
        weight = step ** group["decay_rate"]
        if parameter.dim() > 1:
            rows = average("rows", squares.mean(-1, keepdim=True), weight)
            columns = average("columns", squares.mean(-2, keepdim=True), weight)
            change = gradient * (rows / rows.mean(-2, keepdim=True)).rsqrt() * columns.rsqrt()
        else:
            change = gradient * average("squares", squares, weight).rsqrt()
        rate = _rate(group, step)
        group["lr"] = rate  # So that the logs show it.
        if group["scale_parameter"]:
            rate = rate * _root_mean_square(parameter).clamp(min=least_scale)
        change *= rate / (_root_mean_square(change) / group["clip_threshold"]).clamp(min=1)
        if group["beta1"] is not None:
            change = average("momentum", change, 1 - group["beta1"])
        parameter.mul_(1 - group["weight_decay"] * rate).sub_(change)


def _rate(group: dict[str, Any], step: int) -> Any:
    if not group["relative_step"]:
        return group["lr"]
    ceiling = 1e-6 * step if group["warmup_init"] else 1e-2
    return min(ceiling, step**-0.5)


def _root_mean_square(tensor: Tensor) -> Tensor:
    return tensor.square().mean().sqrt()
