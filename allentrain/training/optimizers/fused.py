"""Adam's step without the bookkeeping that, for a small model, takes as long as the arithmetic."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from allentrain.training.optimizers.optimizer import DenseOptimizer

_STATE = ("exp_avg", "exp_avg_sq", "step")
_torchs_step = inspect.unwrap(torch.optim.Adam.step)


class FusedAdam(DenseOptimizer):
    """Calls torch's fused kernel as torch's own `step` would, to which it leaves all but the usual case."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        groups = [(group, [each for each in group["params"] if each.grad is not None]) for group in self.param_groups]
        if closure is not None or not all(self._is_usual(*each) for each in groups):
            return _torchs_step(self, closure)
        for group, parameters in groups:
            if parameters:
                means, squares, steps = ([self.state[each][name] for each in parameters] for name in _STATE)
                torch._foreach_add_(steps, 1)
                kernel: Any = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
                options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
                options["beta1"], options["beta2"] = group["betas"]
                kernel(parameters, [each.grad for each in parameters], means, squares, [], steps, **options)
        return None

    def _is_usual(self, group: dict[str, Any], parameters: list[torch.Tensor]) -> bool:
        return (
            group["fused"]
            and not group["amsgrad"]
            and all(type(each) is torch.nn.Parameter and each.is_cpu and self.state.get(each) for each in parameters)
            and len({each.dtype for each in parameters}) < 2
        )
