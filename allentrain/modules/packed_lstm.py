"""`nn.LSTM`'s function for the CPU, where torch runs a packed sequence step by step under autograd."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from allentrain.modules.padded_lstm import run_one_way
from allentrain.nn.dropout import dropout
from allentrain.nn.products import linear, suits_onednn, weight_gradient

MIN_SHARE_OF_REAL_TOKENS = 0.8
"""A batch that is this full is quicker padded, through oneDNN."""


def run_lstm(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    """The output at every token, and zeros at padding. At least one sequence must have a token."""
    real = (torch.arange(inputs.size(1)) < lengths.unsqueeze(1)).flatten().nonzero().squeeze(1)
    suffixes = ["", "_reverse"] if lstm.bidirectional else [""]
    layout = Layout(lengths, len(suffixes))
    tokens = inputs.flatten(0, 1).index_select(0, real)
    is_full = len(real) >= MIN_SHARE_OF_REAL_TOKENS * layout.is_real.numel()
    run: Callable[..., Tensor] = _run_padded if is_full or torch.is_autocast_enabled("cpu") else _run_packed
    for layer in range(lstm.num_layers):
        weights = _stacked_weights(lstm, [f"l{layer}{suffix}" for suffix in suffixes])
        if layer > 0:
            tokens = dropout(tokens, lstm.dropout, lstm.training)
        tokens = run(tokens, weights, layout)
    padded = tokens.new_zeros(inputs.size(0) * inputs.size(1), tokens.size(1))
    return padded.index_copy_(0, real, tokens).unflatten(0, inputs.shape[:2])


class _Weights(NamedTuple):
    """One layer's. The first dimension of each is the direction."""

    of_input: Tensor
    of_output: Tensor
    bias: Tensor


def _stacked_weights(lstm: nn.LSTM, directions: list[str]) -> _Weights:
    """Both paths start from these, so that the gradients arrive in the same order on every process, as ZeRO needs."""
    of_input = torch.stack([getattr(lstm, f"weight_ih_{direction}") for direction in directions])
    of_output = torch.stack([getattr(lstm, f"weight_hh_{direction}") for direction in directions])
    if not lstm.bias:
        return _Weights(of_input, of_output, of_input.new_zeros(of_input.shape[:2]))
    # Added before they are stacked. Otherwise the two biases' gradients would be views of the same memory.
    biases = [getattr(lstm, f"bias_ih_{direction}") + getattr(lstm, f"bias_hh_{direction}") for direction in directions]
    return _Weights(of_input, of_output, torch.stack(biases))


class Layout:
    """The tokens that each direction reads at each step, with the longest sequence first."""

    def __init__(self, lengths: Tensor, directions: int) -> None:
        descending, order = lengths.sort(descending=True, stable=True)
        starts = (lengths.cumsum(0) - lengths)[order]
        time = torch.arange(int(descending[0])).unsqueeze(1)
        self.is_real = time < descending
        # Padding comes last in both directions, so no real output sees it.
        readings = [starts + time]
        if directions == 2:
            readings.append(starts + descending - 1 - time)
        self.tokens = torch.stack(readings) * self.is_real
        self.sizes = self.is_real.sum(1).tolist()

    def way_back(self, rows: Tensor) -> Tensor:
        """(tokens, directions): where each token is among `rows`, which has the row of each real step's token."""
        tokens = self.tokens[:, self.is_real]
        return torch.empty_like(tokens).scatter_(1, tokens, rows).T

    def steps(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Views of each step's part of (directions, tokens, ...)."""
        return rows.split(self.sizes, dim=1)


def _run_padded(tokens: Tensor, weights: _Weights, layout: Layout) -> Tensor:
    outputs = []
    for sources, of_input, of_output, bias in zip(layout.tokens, *weights, strict=True):
        block = nn.functional.embedding(sources, tokens)
        outputs.append(run_one_way(block, [of_input, of_output, bias, torch.zeros_like(bias)]))
    rows = torch.arange(layout.tokens.numel()).view_as(layout.tokens)[:, layout.is_real]
    return nn.functional.embedding(layout.way_back(rows), torch.cat(outputs).flatten(0, 1)).flatten(1)


def _run_packed(tokens: Tensor, weights: _Weights, layout: Layout) -> Tensor:
    sources = layout.tokens[:, layout.is_real]
    outputs = _Packed.apply(nn.functional.embedding(sources, tokens), *weights, layout)
    rows = torch.arange(sources.numel()).view_as(sources)
    return nn.functional.embedding(layout.way_back(rows), outputs.flatten(0, 1)).flatten(1)


class _LaterStep(NamedTuple):
    """What the backward pass needs of the step after: its gradients, and its forget gate."""

    rows: int
    of_gates: Tensor
    of_cell: Tensor
    keep: Tensor


class _Packed(torch.autograd.Function):
    """Both directions take each step together. All that does not depend on the step before is one large product."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, of_input: Tensor, of_output: Tensor, bias: Tensor, layout: Layout
    ) -> Tensor:
        # tanh(x) is 2 sigmoid(2x) - 1, and one sigmoid over all four gates is several times quicker.
        size = of_output.size(2)
        scale = bias.new_tensor([1, 1, 2, 1]).repeat_interleave(size)
        gates = _linear_by_direction(inputs, of_input * scale[:, None])
        recurrent = of_output.mT * scale
        bias = (bias * scale).unsqueeze(1)
        cells, squashed, outputs = (gates.new_empty(*gates.shape[:2], size) for _ in range(3))
        last_cell = last_output = None
        for gate, cell, squash, output in zip(*map(layout.steps, (gates, cells, squashed, outputs)), strict=True):
            rows = gate.size(1)  # Those of the sequences that have not ended.
            rest = bias if last_output is None else torch.baddbmm(bias, last_output[:, :rows], recurrent)
            admit, keep, candidate, show = gate.add_(rest).sigmoid_().chunk(4, 2)
            torch.mul(admit, candidate.mul_(2).sub_(1), out=cell)
            if last_cell is not None:
                cell.addcmul_(keep, last_cell[:, :rows])
            torch.add(cell, cell, out=squash).sigmoid_().mul_(2).sub_(1)  # tanh(cell)
            torch.mul(squash, show, out=output)
            last_cell, last_output = cell, output
        context.save_for_backward(inputs, of_input, of_output, gates, cells, squashed, outputs)
        context.layout = layout
        return outputs

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        inputs, of_input, of_output, gates, cells, squashed, outputs = context.saved_tensors
        layout = context.layout
        aten = torch.ops.aten
        first = layout.sizes[0]  # The first step's rows have no step before them.
        numbers = layout.is_real.flatten().cumsum(0).view_as(layout.is_real) - 1
        previous = numbers[:-1][layout.is_real[1:]]  # For each row after the first step's.
        admit, keep, candidate, show = gates.chunk(4, 2)
        # Each gate's gradient is its slope times the cell's gradient or, for the last, the output's.
        slopes = torch.empty_like(gates).unflatten(2, (4, -1))
        slopes[:, :first, 1] = 0
        aten.sigmoid_backward(candidate, admit, grad_input=slopes[:, :, 0])
        aten.sigmoid_backward(cells.index_select(1, previous), keep[:, first:], grad_input=slopes[:, first:, 1])
        aten.tanh_backward(admit, candidate, grad_input=slopes[:, :, 2])
        aten.sigmoid_backward(squashed, show, grad_input=slopes[:, :, 3])
        # Step by step from the last, `output` and `cell` become the whole gradients of the output and the cell.
        parts = (slopes, gradient.clone(), aten.tanh_backward(show, squashed), keep)
        later: _LaterStep | None = None
        for slope, output, cell, kept in reversed(list(zip(*map(layout.steps, parts), strict=True))):
            if later is not None:
                output[:, : later.rows].add_(torch.bmm(later.of_gates, of_output))
            cell *= output
            if later is not None:
                cell[:, : later.rows].addcmul_(later.of_cell, later.keep)
            slope[:, :, :3].mul_(cell.unsqueeze(2))
            slope[:, :, 3].mul_(output)
            later = _LaterStep(cell.size(1), slope.flatten(2), cell, kept)
        of_gates = slopes.flatten(2)
        return (
            _linear_by_direction(of_gates, of_input.mT),
            _weight_gradient_by_direction(of_gates, inputs),
            _weight_gradient_by_direction(of_gates[:, first:], outputs.index_select(1, previous)),
            of_gates.sum(1),
            None,
        )


def _linear_by_direction(inputs: Tensor, weights: Tensor) -> Tensor:
    if suits_onednn(inputs[0], weights[0]):
        return torch.stack(list(map(linear, inputs, weights)))
    return inputs @ weights.mT


def _weight_gradient_by_direction(gradients: Tensor, inputs: Tensor) -> Tensor:
    if suits_onednn(gradients[0].T, inputs[0].T):
        return torch.stack(list(map(weight_gradient, gradients, inputs)))
    return gradients.mT @ inputs
