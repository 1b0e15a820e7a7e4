"""What fsdp and deepspeed have in common: each process has only a part of each gradient."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, override

import torch
from torch import Tensor, optim

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.models import Model
from allentrain.training.engines.engine import Optimized
from allentrain.training.engines.parallel import ParallelEngine, number_of_every_rank

_ELEMENTWISE = (
    optim.SGD,
    optim.ASGD,
    optim.Adagrad,
    optim.Adadelta,
    optim.RMSprop,
    optim.Rprop,
    optim.Adam,
    optim.AdamW,
    optim.Adamax,
    optim.NAdam,
    optim.RAdam,
)


class ShardedGradientsEngine(ParallelEngine):
    """A subclass's `_named_gradients` gives a part, perhaps an empty one, of every gradient."""

    def __init__(self, model: Model, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        sparse = [name for name, module in model.named_modules() if getattr(module, "sparse", None) is True]
        if sparse and not self._is_alone:
            raise ConfigurationError(
                f"{sparse[0]} has sparse gradients, which cannot be sharded. Unset sparse, or use the ddp engine."
            )

    @property
    @override
    def _passes_communicate(self) -> bool:
        return True

    @override
    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        if self._is_alone:
            return
        for optimized in optimizations.values():
            if not _is_elementwise(optimized.optimizer):
                raise ConfigurationError(
                    f"{type(optimized.optimizer).__name__} may need whole tensors, but this engine gives it parts.\n"
                    "Use the ddp engine, whose shard_optimizer keeps them whole. If the optimizer is your own and "
                    "updates each number by itself, give it the attribute is_elementwise = True."
                )

    def _own_part(self, parameter: torch.nn.Parameter, whole: Tensor) -> Tensor:
        """Of a tensor with the parameter's shape, the numbers whose gradient this process has."""
        raise NotImplementedError

    @override
    def gradient_norm(self, optimized: Optimized, norm_type: float) -> float:
        norm = super().gradient_norm(optimized, norm_type)
        if self._is_alone:
            return norm
        norms = torch.tensor(number_of_every_rank(norm), dtype=torch.float64)
        return torch.linalg.vector_norm(norms, norm_type).item()

    @override
    def non_finite_gradients(self, optimized: Optimized) -> list[str]:
        own = super().non_finite_gradients(optimized)
        found = set(chain.from_iterable(distributed.all_gather(own)))
        return [name for name in optimized.parameters if name in found]

    @override
    def add_noise(self, optimized: Optimized, deviation: float, seed: int) -> None:
        if self._is_alone:
            super().add_noise(optimized, deviation, seed)
            return
        generator = torch.Generator(self.device).manual_seed(seed)
        for name, gradient in self._named_gradients(optimized).items():
            # Each process draws it all, so that the noise does not depend on their number.
            parameter = optimized.parameters[name]
            noise = gradient.new_empty(parameter.shape).normal_(0, deviation, generator=generator)
            gradient += self._own_part(parameter, noise).view_as(gradient)


def _is_elementwise(optimizer: optim.Optimizer) -> bool:
    if inner := getattr(optimizer, "optimizers", None):
        return all(map(_is_elementwise, inner.values()))
    return getattr(optimizer, "is_elementwise", isinstance(optimizer, _ELEMENTWISE))
