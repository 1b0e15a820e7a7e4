"""Activation functions, by name."""

import torch
from torch import nn

from allentrain.common import Registrable


class Activation(nn.Module, Registrable):
    """The base class of activations. Most are torch's own modules, with their own arguments."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


@Activation.register("linear")
class LinearActivation(Activation):
    """No activation: values pass as they are."""

    is_replayable = True

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x


@Activation.register("gelu_new")
@Activation.register("gelu_fast")
class GeluNew(Activation):
    """The tanh approximation of GELU."""

    is_replayable = True

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.gelu(x, approximate="tanh")


for _name, _module in {
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "hardtanh": nn.Hardtanh,
    "leaky_relu": nn.LeakyReLU,
    "log_sigmoid": nn.LogSigmoid,
    "mish": nn.Mish,
    "prelu": nn.PReLU,
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "selu": nn.SELU,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "softshrink": nn.Softshrink,
    "softsign": nn.Softsign,
    "swish": nn.SiLU,
    "tanh": nn.Tanh,
    "tanhshrink": nn.Tanhshrink,
    "threshold": nn.Threshold,
}.items():
    Activation.register(_name)(_module)
