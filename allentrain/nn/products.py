"""Matrix products in fp32 by the library that is quicker on this processor.

torch's own products use MKL, which leaves AVX-512 unused on an AMD processor. oneDNN, which torch also has, uses it.
The choice goes by the processor and the shapes, and never by timing, so that a run can be repeated.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor, nn

from allentrain.nn.buckets import bucket
from allentrain.nn.fast_paths import all_within, may_stand_in

MIN_MULTIPLICATIONS = 2**25
MIN_SIDE = 32
"""A smaller or a narrower product would not repay the copies and the kernels that oneDNN needs."""
MAX_PREPACKED_BYTES = 2**29

ActivationName = Literal["none", "relu", "gelu", "gelu_tanh"]

_FUSED = {"none": ("none", ""), "relu": ("relu", ""), "gelu": ("gelu", "none"), "gelu_tanh": ("gelu", "tanh")}
"""Each activation's name in oneDNN, and its algorithm."""
_LIBRARIES = ("allentrain.", "torch.", "transformers.", "peft.")


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `nn.functional.linear`."""
    if not suits_onednn(inputs, weight):
        return nn.functional.linear(inputs, weight, bias)
    if torch.is_grad_enabled():
        return _Linear.apply(inputs, weight, bias)
    return activated_linear(inputs, weight, bias, "none")


def activated_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, activation: ActivationName) -> Tensor:
    """A product that `suits_onednn`, and its activation, in one pass. It has no gradient."""
    prepacked = _prepacked.get()
    return _product(inputs, weight if prepacked is None else prepacked.of(weight), bias, activation)


def weight_gradient(gradient: Tensor, inputs: Tensor) -> Tensor:
    """`gradient.T @ inputs`, for a backward pass."""
    if torch.is_grad_enabled() or not suits_onednn(gradient.T, inputs.T):
        return gradient.T @ inputs
    # `_product` would need `gradient.T` to be contiguous, and torch transposes with one thread.
    factors = (_with_round_rows(factor).to_mkldnn() for factor in (gradient, inputs))
    only_its_type_is_read = inputs
    return torch.ops.aten.mkldnn_linear_backward_weights(*factors, only_its_type_is_read, False)[0]


def suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    if not (may_stand_in(cpu_only=inputs) and prefers_onednn() and torch.backends.mkldnn.enabled):
        return False
    if torch.is_autocast_enabled("cpu") or not all(map(_is_plain_matrix, (inputs, weight))):
        return False
    return min(len(inputs), *weight.shape) >= MIN_SIDE and len(inputs) * weight.numel() >= MIN_MULTIPLICATIONS


def _is_plain_matrix(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return is_plain and tensor.dim() == 2 and tensor.dtype == torch.float32


@cache
def prefers_onednn() -> bool:
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or not has_onednn():
        return False
    return bool(torch.cpu.get_capabilities().get("sse4a"))  # Only AMD has these instructions.


def has_onednn() -> bool:
    """Whether torch's private functions are there, and take the arguments that they are given here."""
    matrix = torch.ones(1, 1, dtype=torch.float32, device="cpu")
    try:
        _product(matrix, _prepack(matrix), None, "none")
    except (AttributeError, RuntimeError):
        return False
    return True


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None, activation: ActivationName) -> Tensor:
    if not (weight.is_mkldnn or weight.T.is_contiguous()):
        weight = weight.contiguous()  # oneDNN has quick kernels only for whole rows or whole columns.
    bias = None if bias is None else bias.contiguous()
    name, algorithm = _FUSED[activation]
    outputs = torch.ops.mkldnn._linear_pointwise(_with_round_rows(inputs), weight, bias, name, [], algorithm)
    return outputs.resize_(len(inputs), outputs.size(1))  # Not a slice, which autograd would let no one change.


def round_rows(rows: int) -> int:
    """One of 16 sizes between two powers of two. oneDNN compiles a kernel for each new shape, and keeps it."""
    return bucket(rows, finest=16, per_doubling=16)


def _with_round_rows(matrix: Tensor) -> Tensor:
    missing = round_rows(len(matrix)) - len(matrix)
    return torch.cat([matrix, matrix.new_zeros(missing, matrix.size(1))]) if missing else matrix.contiguous()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _product(inputs, weight, bias, "none")

    @staticmethod
    def setup_context(context: Any, arguments: tuple[Any, ...], output: Tensor) -> None:
        inputs, weight, _ = arguments
        weight_trains = context.needs_input_grad[1]
        context.save_for_backward(inputs if weight_trains else None, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        inputs, weight = context.saved_tensors
        for_inputs, for_weight, for_bias = context.needs_input_grad
        return (
            linear(gradient, weight.T) if for_inputs else None,
            weight_gradient(gradient, inputs) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def _prepack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous())


class _PrepackedWeights:
    """Copies of a model's weights in oneDNN's own layout, each made when it is first used."""

    def __init__(self) -> None:
        self._copies: dict[Tensor, Tensor] = {}
        self._room = MAX_PREPACKED_BYTES

    def of(self, weight: Tensor) -> Tensor:
        if weight not in self._copies and isinstance(weight, nn.Parameter) and weight.nbytes <= self._room:
            self._room -= weight.nbytes
            self._copies[weight] = _prepack(weight)
        return self._copies.get(weight, weight)


_prepacked = ContextVar[_PrepackedWeights | None]("prepacked", default=None)


@contextmanager
def prepacking(model: nn.Module) -> Iterator[None]:
    """Within this, the caller does nothing to the model but run it, so its weights are laid out only once.

    The copies end with the block, as nothing tells of a change through `.data`. A model with a user's own module or
    hook gets none, since that could change a weight as it runs.
    """
    token = _prepacked.set(_PrepackedWeights() if prefers_onednn() and _runs_only_libraries(model) else None)
    try:
        yield
    finally:
        _prepacked.reset(token)


def _runs_only_libraries(model: nn.Module) -> bool:
    modules = all_within(model)
    return all(type(module).__module__.startswith(_LIBRARIES) for module in modules) and may_stand_in(*modules)
