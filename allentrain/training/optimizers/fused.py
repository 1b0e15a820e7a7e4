"""Adam's step without the bookkeeping that, for a small model, takes as long as the arithmetic."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from allentrain.training.optimizers.optimizer import DenseOptimizer, with_gradients

_torchs_step = inspect.unwrap(torch.optim.Adam.step)


class FusedAdam(DenseOptimizer):
    """Calls torch's fused kernel as torch's own `step` would, to which it leaves all but the usual case.

    Args:
        betas: How much of the running means of the gradient, and of its square, is kept at each update.
        eps: Added to the divisor of each step, so that it is never zero.
        amsgrad: Divides by the largest running mean of the squared gradient so far, in place of the latest (Reddi et
            al. 2018).
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        moving = [with_gradients(group) for group in self.param_groups]
        if closure is not None or not all(map(self._is_usual, self.param_groups, moving)):
            return _torchs_step(self, closure)
        for group, parameters in zip(self.param_groups, moving, strict=True):
            if parameters:
                self._run_kernel(group, parameters)
        return None

    def _is_usual(self, group: dict[str, Any], parameters: list[torch.Tensor]) -> bool:
        """Whether all are plain parameters of one type and device, and past their first update."""
        if not group["fused"] or group["amsgrad"] or hasattr(self, "grad_scale"):
            return False
        for parameter in parameters:
            if type(parameter) is not torch.nn.Parameter or not self.state.get(parameter):
                return False
        return len({(parameter.dtype, parameter.device) for parameter in parameters}) < 2

    def _run_kernel(self, group: dict[str, Any], parameters: list[torch.Tensor]) -> None:
        states = [self.state[parameter] for parameter in parameters]
        gradients = [parameter.grad for parameter in parameters]
        means = [state["exp_avg"] for state in states]
        squares = [state["exp_avg_sq"] for state in states]
        steps = [state["step"] for state in states]
        torch._foreach_add_(steps, 1)
        options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        options["beta1"], options["beta2"] = group["betas"]
        kernel: Any = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
        kernel(parameters, gradients, means, squares, [], steps, **options)
