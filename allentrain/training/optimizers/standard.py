"""torch's own optimizers, under AllenNLP's names and with its defaults."""

from typing import Any

import torch

from allentrain.training.optimizers.fused import FusedAdam
from allentrain.training.optimizers.optimizer import DenseOptimizer, Optimizer, can_fuse, is_fusable
from allentrain.training.optimizers.parameter_groups import ModelParameters, ParameterGroups, make_parameter_groups


class _SparseOrFused(Optimizer):
    """Takes sparse gradients, which a fused kernel does not. So each step decides whether to use that kernel."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.register_step_pre_hook(_choose_kernels)

    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        return not (is_sparse and group["weight_decay"])

    def fuses(self, parameter: torch.Tensor) -> bool:
        return parameter.is_cpu


def _choose_kernels(optimizer: Any, *_: Any) -> None:
    for group in optimizer.param_groups:
        moving = [each for each in group["params"] if each.grad is not None]
        is_plain = all(type(each.grad) is torch.Tensor and not each.grad.is_sparse for each in moving)
        group["fused"] = (is_plain and all(optimizer.fuses(each) and is_fusable(each) for each in moving)) or None


@Optimizer.register("adam")
class AdamOptimizer(FusedAdam, torch.optim.Adam):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.Adam.__init__(self, groups, lr, betas, eps, weight_decay, amsgrad, fused=can_fuse(model_parameters))


@Optimizer.register("adamw")
class AdamWOptimizer(FusedAdam, torch.optim.AdamW):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.AdamW.__init__(
            self, groups, lr, betas, eps, weight_decay, amsgrad, fused=can_fuse(model_parameters)
        )


@Optimizer.register("sparse_adam")
class SparseAdamOptimizer(Optimizer, torch.optim.SparseAdam):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.SparseAdam.__init__(self, groups, lr, betas, eps)

    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        return is_sparse


@Optimizer.register("adamax")
class AdamaxOptimizer(DenseOptimizer, torch.optim.Adamax):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0.0,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.Adamax.__init__(self, groups, lr, betas, eps, weight_decay)


@Optimizer.register("adagrad")
class AdagradOptimizer(_SparseOrFused, torch.optim.Adagrad):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.01,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        super().__init__(groups, lr, lr_decay, weight_decay, initial_accumulator_value, eps)


@Optimizer.register("adadelta")
class AdadeltaOptimizer(DenseOptimizer, torch.optim.Adadelta):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-06,
        weight_decay: float = 0.0,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.Adadelta.__init__(self, groups, lr, rho, eps, weight_decay)


@Optimizer.register("rmsprop")
class RmsPropOptimizer(DenseOptimizer, torch.optim.RMSprop):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-08,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.RMSprop.__init__(self, groups, lr, alpha, eps, weight_decay, momentum, centered)


@Optimizer.register("sgd")
class SgdOptimizer(_SparseOrFused, torch.optim.SGD):
    def __init__(
        self,
        model_parameters: ModelParameters,
        lr: float,
        parameter_groups: ParameterGroups | None = None,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        super().__init__(groups, lr, momentum, dampening, weight_decay, nesterov)

    def fuses(self, parameter: torch.Tensor) -> bool:
        # The kernel gains only with momentum, and fails if some parameters have had no update yet.
        return self.state.get(parameter, {}).get("momentum_buffer") is not None


@Optimizer.register("averaged_sgd")
class AveragedSgdOptimizer(DenseOptimizer, torch.optim.ASGD):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.01,
        lambd: float = 0.0001,
        alpha: float = 0.75,
        t0: float = 1000000.0,
        weight_decay: float = 0.0,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.ASGD.__init__(self, groups, lr, lambd, alpha, t0, weight_decay)
