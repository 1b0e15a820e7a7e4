"""Sets parameters' first values, chosen by regular expressions over their names."""

import itertools
import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import torch
from torch.nn import init

from allentrain.common import FromParams, Registrable
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.util import matches_any
from allentrain.nn.weights import read_state_dict

logger = logging.getLogger(__name__)

Fan = Literal["fan_in", "fan_out"]


class Initializer(Registrable):
    """Fills a tensor in place. It is also given the keyword `parameter_name`."""

    default_implementation = "normal"

    def __call__(self, tensor: torch.Tensor, **kwargs: Any) -> None:
        raise NotImplementedError


class FunctionInitializer(Initializer):
    """Fills a tensor by calling `function(tensor, **arguments)`."""

    def __init__(self, function: Callable[..., Any], **arguments: Any) -> None:
        self._fill = partial(function, **arguments)

    def __call__(self, tensor: torch.Tensor, **kwargs: Any) -> None:
        with torch.no_grad():
            self._fill(tensor)


@Initializer.register("normal")
class NormalInitializer(FunctionInitializer):
    """Draws each value from a normal distribution.

    Args:
        mean: The centre of the distribution.
        std: Its standard deviation.
    """

    def __init__(self, mean: float = 0.0, std: float = 0.1) -> None:
        super().__init__(init.normal_, mean=mean, std=std)


@Initializer.register("uniform")
class UniformInitializer(FunctionInitializer):
    """Draws each value evenly from a range.

    Args:
        a: The lower end of the range.
        b: The upper end of the range.
    """

    def __init__(self, a: float = 0.0, b: float = 1.0) -> None:
        super().__init__(init.uniform_, a=a, b=b)


@Initializer.register("constant")
class ConstantInitializer(FunctionInitializer):
    """Gives every element the same value.

    Args:
        val: What every element is set to.
    """

    def __init__(self, val: float) -> None:
        super().__init__(init.constant_, val=val)


@Initializer.register("zero")
class ZeroInitializer(FunctionInitializer):
    """Sets every element to zero."""

    def __init__(self) -> None:
        super().__init__(init.zeros_)


@Initializer.register("eye")
class EyeInitializer(FunctionInitializer):
    """Makes a matrix the identity, so that a linear layer at first passes its input on."""

    def __init__(self) -> None:
        super().__init__(init.eye_)


@Initializer.register("dirac")
class DiracInitializer(FunctionInitializer):
    """Makes a convolution at first pass its input on, in as many channels as it can."""

    def __init__(self) -> None:
        super().__init__(init.dirac_)


@Initializer.register("orthogonal")
class OrthogonalInitializer(FunctionInitializer):
    """Draws a matrix whose rows, or columns, are orthonormal (Saxe et al. 2013).

    Args:
        gain: What the matrix is then multiplied by.
    """

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(init.orthogonal_, gain=gain)


@Initializer.register("sparse")
class SparseInitializer(FunctionInitializer):
    """Draws a matrix from a normal distribution, and zeroes part of each column (Martens 2010).

    Args:
        sparsity: The share of each column that is zero.
        std: The standard deviation of the other values.
    """

    def __init__(self, sparsity: float, std: float = 0.01) -> None:
        super().__init__(init.sparse_, sparsity=sparsity, std=std)


@Initializer.register("xavier_uniform")
class XavierUniformInitializer(FunctionInitializer):
    """Draws evenly, with a variance of 2 over the sum of a layer's inputs and outputs (Glorot and Bengio 2010).

    Args:
        gain: What the values are then multiplied by.
    """

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(init.xavier_uniform_, gain=gain)


@Initializer.register("xavier_normal")
class XavierNormalInitializer(FunctionInitializer):
    """Draws normally, with a variance of 2 over the sum of a layer's inputs and outputs (Glorot and Bengio 2010).

    Args:
        gain: What the values are then multiplied by.
    """

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(init.xavier_normal_, gain=gain)


@Initializer.register("kaiming_uniform")
class KaimingUniformInitializer(FunctionInitializer):
    """Draws evenly, at a scale that keeps the variance steady through layers with ReLUs (He et al. 2015).

    Args:
        a: The slope below zero of the `leaky_relu` that follows the layer.
        mode: `fan_in` keeps the variance of the activations steady, and `fan_out` that of the gradients.
        nonlinearity: The function that follows the layer, such as `relu` or `tanh`, which sets the scale.
    """

    def __init__(self, a: float = 0.0, mode: Fan = "fan_in", nonlinearity: str = "leaky_relu") -> None:
        super().__init__(init.kaiming_uniform_, a=a, mode=mode, nonlinearity=nonlinearity)


@Initializer.register("kaiming_normal")
class KaimingNormalInitializer(FunctionInitializer):
    """Draws normally, at a scale that keeps the variance steady through layers with ReLUs (He et al. 2015).

    Args:
        a: The slope below zero of the `leaky_relu` that follows the layer.
        mode: `fan_in` keeps the variance of the activations steady, and `fan_out` that of the gradients.
        nonlinearity: The function that follows the layer, such as `relu` or `tanh`, which sets the scale.
    """

    def __init__(self, a: float = 0.0, mode: Fan = "fan_in", nonlinearity: str = "leaky_relu") -> None:
        super().__init__(init.kaiming_normal_, a=a, mode=mode, nonlinearity=nonlinearity)


@Initializer.register("uniform_unit_scaling")
class UniformUnitScalingInitializer(FunctionInitializer):
    """Draws evenly, with a variance of one over the product of all the tensor's sizes but the last.

    Args:
        nonlinearity: The function that follows the layer, such as `relu` or `tanh`. The values are multiplied by
            torch's gain for it.
    """

    def __init__(self, nonlinearity: Any = "linear") -> None:
        def fill(tensor: torch.Tensor) -> None:
            bound = init.calculate_gain(nonlinearity) * math.sqrt(3 / math.prod(tensor.shape[:-1]))
            tensor.uniform_(-bound, bound)

        super().__init__(fill)


@Initializer.register("block_orthogonal")
class BlockOrthogonalInitializer(FunctionInitializer):
    """Makes each block of a tensor orthogonal on its own, such as each gate of a recurrent weight.

    Args:
        split_sizes: A block's size in each dimension. The tensor's shape must be a multiple of it.
        gain: What each block is then multiplied by.
    """

    def __init__(self, split_sizes: list[int], gain: float = 1.0) -> None:
        def fill(tensor: torch.Tensor) -> None:
            sizes = list(zip(tensor.shape, split_sizes, strict=True))
            if any(size % block for size, block in sizes):
                raise ValueError(f"its shape is not a multiple of {split_sizes}")
            cuts = [[slice(start, start + block) for start in range(0, size, block)] for size, block in sizes]
            for where in itertools.product(*cuts):
                tensor[where] = init.orthogonal_(tensor.new_empty(split_sizes), gain)

        super().__init__(fill)


@Initializer.register("lstm_hidden_bias")
class LstmHiddenBiasInitializer(FunctionInitializer):
    """Sets an LSTM's bias to zero, but for the forget gate's, which is one, so that it at first remembers."""

    def __init__(self) -> None:
        def fill(tensor: torch.Tensor) -> None:
            forget_gate = tensor.chunk(4)[1]
            tensor.zero_()
            forget_gate.fill_(1.0)

        super().__init__(fill)


@Initializer.register("pretrained")
class PretrainedModelInitializer(Initializer):
    """Copies each parameter from the weight of the same name in a file.

    Args:
        weights_file_path: A path or URL of a safetensors file, or of a file of torch's that holds only tensors by name.
        parameter_name_overrides: Maps a parameter's name in this model to its name in the file, where the two differ.
    """

    def __init__(self, weights_file_path: str, parameter_name_overrides: dict[str, str] | None = None) -> None:
        self._path = weights_file_path
        self.weights = read_state_dict(weights_file_path)
        self.parameter_name_overrides = parameter_name_overrides or {}

    def __call__(self, tensor: torch.Tensor, **kwargs: Any) -> None:
        name = self.parameter_name_overrides.get(kwargs["parameter_name"], kwargs["parameter_name"])
        if name not in self.weights:
            raise ValueError(f"{self._path} has no {name}. {suggest(name, self.weights, 'weights', 10)}")
        if self.weights[name].shape != tensor.shape:
            raise ValueError(f"it is {list(tensor.shape)}, and the file's is {list(self.weights[name].shape)}")
        tensor.detach().copy_(self.weights[name])


class InitializerApplicator(FromParams):
    """Sets a model's first weights, by their names. A parameter that no regex matches stays as its layer made it.

    Args:
        regexes: Pairs of a regex and an initializer. A parameter gets the first whose regex is found in its name.
        prevent_regexes: A parameter with one of these in its name is left alone, whatever else matches it.
    """

    def __init__(
        self, regexes: Sequence[tuple[str, Initializer]] | None = None, prevent_regexes: Sequence[str] | None = None
    ) -> None:
        self._initializers = regexes or []
        self._prevent_regexes = prevent_regexes or []

    def __call__(self, module: torch.nn.Module) -> None:
        unused = dict.fromkeys(regex for regex, _ in self._initializers)
        for name, parameter in module.named_parameters():
            matches = [(regex, initializer) for regex, initializer in self._initializers if matches_any([regex], name)]
            if not matches or matches_any(self._prevent_regexes, name):
                continue
            regex, initializer = matches[0]
            unused.pop(regex, None)
            try:
                initializer(parameter, parameter_name=name)
            except ValueError as error:
                raise ConfigurationError(f"The initializer for {regex!r} does not suit {name}: {error}.") from error
        for regex in unused:
            logger.warning("The initializer for %r matches no parameter.", regex)
