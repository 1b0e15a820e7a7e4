"""torch's own optimizers, under AllenNLP's names and with its defaults."""

from typing import Any

import torch

from allentrain.training.optimizers.fused import FusedAdam
from allentrain.training.optimizers.optimizer import DenseOptimizer, Optimizer, can_fuse, is_fusable, with_gradients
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
        moving = with_gradients(group)
        is_plain = all(type(parameter.grad) is torch.Tensor and not parameter.grad.is_sparse for parameter in moving)
        fuses = is_plain and all(optimizer.fuses(parameter) and is_fusable(parameter) for parameter in moving)
        group["fused"] = fuses or None  # False would rule out torch's `foreach` too.


@Optimizer.register("adam")
class AdamOptimizer(FusedAdam, torch.optim.Adam):
    """Adam (Kingma and Ba 2015): follows a running mean of the gradient, scaled for each weight by its usual size.

    Args:
        weight_decay: Adds this multiple of each weight to its gradient, which is an L2 penalty.
    """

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
    """Adam with a weight decay that bypasses its running means (Loshchilov and Hutter 2019).

    Args:
        weight_decay: Each update shrinks the weights by this fraction times the learning rate, whatever their gradient.
    """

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
    """Adam for sparse gradients only, which moves just the rows of an embedding that a batch has used.

    For a model that has other parameters too, use `dense_sparse_adam`.

    Args:
        betas: How much of the running means of the gradient, and of its square, is kept at each update.
        eps: Added to the divisor of each step, so that it is never zero.
    """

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
    """Adam that divides by a fading maximum of the gradient's size, in place of its root mean square.

    Args:
        betas: How much of the running mean of the gradient, and of its fading maximum, is kept at each update.
        eps: Added to the divisor of each step, so that it is never zero.
        weight_decay: Adds this multiple of each weight to its gradient, which is an L2 penalty.
    """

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
    """Adagrad (Duchi et al. 2011): divides each weight's step by the root of the sum of its squared gradients so far.

    Args:
        lr_decay: After n updates, the rate is divided by 1 + n times this.
        weight_decay: Adds this multiple of each weight to its gradient, which is an L2 penalty. It cannot be used with
            sparse gradients.
        initial_accumulator_value: What the sums of squared gradients start from. A higher value makes the first steps
            smaller.
        eps: Added to the divisor of each step, so that it is never zero.
    """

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
    """Adadelta (Zeiler 2012): scales each weight's gradient by the size of its recent steps over that of its recent
    gradients.

    Args:
        rho: How much of the running means of the squared gradients and steps is kept at each update.
        eps: Added to both running means under their roots. It also sets the size of the first steps.
        weight_decay: Adds this multiple of each weight to its gradient, which is an L2 penalty.
    """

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
    """RMSprop: divides each weight's gradient by the root of a running mean of its square.

    Args:
        alpha: How much of the running mean of the squared gradient is kept at each update.
        eps: Added to the divisor of each step, so that it is never zero.
        weight_decay: Adds this multiple of each weight to its gradient, which is an L2 penalty.
        momentum: The fraction of the last step that is added to the next.
        centered: Divides by an estimate of the gradient's standard deviation, in place of its root mean square.
    """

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
    """Stochastic gradient descent, with momentum if it is asked for.

    Args:
        momentum: The fraction of the last step that is added to the next.
        dampening: With momentum, the fraction of each new gradient that is left out of the step.
        weight_decay: Adds this multiple of each weight to its gradient, which is an L2 penalty. It cannot be used with
            sparse gradients.
        nesterov: Uses Nesterov's form of momentum, which looks one step ahead. It needs `momentum`, and no `dampening`.
    """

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
    """torch's ASGD: gradient descent at a falling rate, which keeps an average of the weights in its own state.

    That average never goes into the model. To validate and archive one, use the trainer's `moving_average`.

    Args:
        lambd: Each update shrinks the weights by this fraction times the rate. It also sets how soon the rate falls.
        alpha: After n updates, the rate is `lr` / (1 + `lambd` × `lr` × n) to this power.
        t0: The update at which the averaging starts.
        weight_decay: Adds this multiple of each weight to its gradient, which is an L2 penalty.
    """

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
