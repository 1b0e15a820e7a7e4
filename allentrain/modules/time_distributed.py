"""Applies a module at every position of a sequence."""

from typing import Any

from torch import Tensor, nn


class TimeDistributed(nn.Module):
    """Folds (batch, time, ...) tensors into (batch * time, ...), but for the keywords named in `pass_through`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._module = module

    def forward(self, *inputs: Tensor, pass_through: list[str] | None = None, **kwargs: Any) -> Tensor:
        untouched = pass_through or ()
        named = {name: value for name, value in kwargs.items() if isinstance(value, Tensor) and name not in untouched}
        batch_and_time = [*inputs, *named.values()][0].shape[:2]
        kwargs |= {name: tensor.flatten(0, 1) for name, tensor in named.items()}
        outputs = self._module(*(tensor.flatten(0, 1) for tensor in inputs), **kwargs)
        return outputs.unflatten(0, batch_and_time)
