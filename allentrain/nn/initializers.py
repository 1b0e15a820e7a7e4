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
    def __init__(self, function: Callable[..., Any], **arguments: Any) -> None:
        self._fill = partial(function, **arguments)

    def __call__(self, tensor: torch.Tensor, **kwargs: Any) -> None:
        with torch.no_grad():
            self._fill(tensor)


@Initializer.register("normal")
class NormalInitializer(FunctionInitializer):
    def __init__(self, mean: float = 0.0, std: float = 0.1) -> None:
        super().__init__(init.normal_, mean=mean, std=std)


@Initializer.register("uniform")
class UniformInitializer(FunctionInitializer):
    def __init__(self, a: float = 0.0, b: float = 1.0) -> None:
        super().__init__(init.uniform_, a=a, b=b)


@Initializer.register("constant")
class ConstantInitializer(FunctionInitializer):
    def __init__(self, val: float) -> None:
        super().__init__(init.constant_, val=val)


@Initializer.register("zero")
class ZeroInitializer(FunctionInitializer):
    def __init__(self) -> None:
        super().__init__(init.zeros_)


@Initializer.register("eye")
class EyeInitializer(FunctionInitializer):
    def __init__(self) -> None:
        super().__init__(init.eye_)


@Initializer.register("dirac")
class DiracInitializer(FunctionInitializer):
    def __init__(self) -> None:
        super().__init__(init.dirac_)


@Initializer.register("orthogonal")
class OrthogonalInitializer(FunctionInitializer):
    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(init.orthogonal_, gain=gain)


@Initializer.register("sparse")
class SparseInitializer(FunctionInitializer):
    def __init__(self, sparsity: float, std: float = 0.01) -> None:
        super().__init__(init.sparse_, sparsity=sparsity, std=std)


@Initializer.register("xavier_uniform")
class XavierUniformInitializer(FunctionInitializer):
    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(init.xavier_uniform_, gain=gain)


@Initializer.register("xavier_normal")
class XavierNormalInitializer(FunctionInitializer):
    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(init.xavier_normal_, gain=gain)


@Initializer.register("kaiming_uniform")
class KaimingUniformInitializer(FunctionInitializer):
    def __init__(self, a: float = 0.0, mode: Fan = "fan_in", nonlinearity: str = "leaky_relu") -> None:
        super().__init__(init.kaiming_uniform_, a=a, mode=mode, nonlinearity=nonlinearity)


@Initializer.register("kaiming_normal")
class KaimingNormalInitializer(FunctionInitializer):
    def __init__(self, a: float = 0.0, mode: Fan = "fan_in", nonlinearity: str = "leaky_relu") -> None:
        super().__init__(init.kaiming_normal_, a=a, mode=mode, nonlinearity=nonlinearity)


@Initializer.register("uniform_unit_scaling")
class UniformUnitScalingInitializer(FunctionInitializer):
    """Uniform, with a variance of one over the product of all sizes but the last."""

    def __init__(self, nonlinearity: Any = "linear") -> None:
        def fill(tensor: torch.Tensor) -> None:
            bound = init.calculate_gain(nonlinearity) * math.sqrt(3 / math.prod(tensor.shape[:-1]))
            tensor.uniform_(-bound, bound)

        super().__init__(fill)


@Initializer.register("block_orthogonal")
class BlockOrthogonalInitializer(FunctionInitializer):
    """Makes each block of size `split_sizes` orthogonal, such as each gate of a recurrent weight."""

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
    """Zero, but for the forget gate, which is one."""

    def __init__(self) -> None:
        super().__init__(lambda tensor: tensor.zero_().chunk(4)[1].fill_(1.0))


@Initializer.register("pretrained")
class PretrainedModelInitializer(Initializer):
    """Copies the weight of the same name from a file. `parameter_name_overrides` gives the file's name for ours."""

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
    """Applies to each parameter the first initializer whose regex matches its name, unless a prevent regex does."""

    def __init__(
        self, regexes: Sequence[tuple[str, Initializer]] | None = None, prevent_regexes: Sequence[str] | None = None
    ) -> None:
        self._initializers = regexes or []
        self._prevent_regexes = prevent_regexes or []

    def __call__(self, module: torch.nn.Module) -> None:
        unused = dict.fromkeys(regex for regex, _ in self._initializers)
        for name, parameter in module.named_parameters():
            match = next((pair for pair in self._initializers if matches_any([pair[0]], name)), None)
            if match is None or matches_any(self._prevent_regexes, name):
                continue
            regex, initializer = match
            unused.pop(regex, None)
            try:
                initializer(parameter, parameter_name=name)
            except ValueError as error:
                raise ConfigurationError(f"The initializer for {regex!r} does not suit {name}: {error}.") from error
        for regex in unused:
            logger.warning("The initializer for %r matches no parameter.", regex)
