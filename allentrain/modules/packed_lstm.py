"""`nn.LSTM`'s function for the CPU, where torch runs a packed sequence step by step under autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from allentrain.nn.dropout import dropout

MIN_SHARE_OF_REAL_TOKENS = 0.8
"""A batch that is this full is quicker padded, through oneDNN."""


def run_lstm(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    """The output at every token, and zeros at padding. At least one sequence must have a token."""
    real = (torch.arange(inputs.size(1)) < lengths.unsqueeze(1)).flatten().nonzero().squeeze(1)
    suffixes = ("", "_reverse")[: 1 + lstm.bidirectional]
    layout, tokens = Layout(lengths, len(suffixes)), inputs.flatten(0, 1).index_select(0, real)
    is_full = len(real) >= MIN_SHARE_OF_REAL_TOKENS * layout.is_real.numel()
    run: Callable[..., Tensor] = _run_padded if is_full or torch.is_autocast_enabled("cpu") else _run_packed
    for layer in range(lstm.num_layers):
        weights = _stacked_weights(lstm, [f"l{layer}{suffix}" for suffix in suffixes])
        tokens = run(dropout(tokens, lstm.dropout if layer else 0, lstm.training), weights, layout)
    padded = tokens.new_zeros(inputs.size(0) * inputs.size(1), tokens.size(1))
    return padded.index_copy_(0, real, tokens).unflatten(0, inputs.shape[:2])


def _stacked_weights(lstm: nn.LSTM, directions: list[str]) -> list[Tensor]:
    """Both paths start from these, so that the gradients arrive in the same order on every process, as ZeRO needs."""
    of_input, of_output = (
        torch.stack([getattr(lstm, f"weight_{kind}_{each}") for each in directions]) for kind in ("ih", "hh")
    )
    if not lstm.bias:
        return [of_input, of_output, of_input.new_zeros(of_input.shape[:2])]
    # Added before they are stacked. Otherwise the two biases' gradients would be views of the same memory.
    biases = [getattr(lstm, f"bias_ih_{each}") + getattr(lstm, f"bias_hh_{each}") for each in directions]
    return [of_input, of_output, torch.stack(biases)]


class Layout:
    """The tokens that each direction reads at each step, with the longest sequence first."""

    def __init__(self, lengths: Tensor, directions: int) -> None:
        descending, order = lengths.sort(descending=True, stable=True)
        starts, time = (lengths.cumsum(0) - lengths)[order], torch.arange(int(descending[0])).unsqueeze(1)
        self.is_real = time < descending
        # Padding comes last in both directions, so no real output sees it.
        self.tokens = torch.stack([starts + time, starts + descending - 1 - time][:directions]) * self.is_real
        self.sizes = self.is_real.sum(1).tolist()

    def way_back(self, rows: Tensor) -> Tensor:
        """(tokens, directions): where each token is among `rows`, which has the row of each real step's token."""
        tokens = self.tokens[:, self.is_real]
        return torch.empty_like(tokens).scatter_(1, tokens, rows).T

    def steps(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Views of each step's part of (directions, tokens, ...)."""
        return rows.split(self.sizes, dim=1)


def _run_padded(tokens: Tensor, weights: list[Tensor], layout: Layout) -> Tensor:
    outputs = []
    for sources, of_input, of_output, bias in zip(layout.tokens, *weights, strict=True):
        block, zeros = nn.functional.embedding(sources, tokens), tokens.new_zeros(1, sources.size(1), of_output.size(1))
        own = [of_input, of_output, bias, torch.zeros_like(bias)]
        outputs.append(torch.lstm(block, (zeros, zeros), own, True, 1, 0.0, torch.is_grad_enabled(), False, False)[0])
    rows = torch.arange(layout.tokens.numel()).view_as(layout.tokens)[:, layout.is_real]
    return nn.functional.embedding(layout.way_back(rows), torch.cat(outputs).flatten(0, 1)).flatten(1)


def _run_packed(tokens: Tensor, weights: list[Tensor], layout: Layout) -> Tensor:
    sources = layout.tokens[:, layout.is_real]
    outputs = _Packed.apply(nn.functional.embedding(sources, tokens), *weights, layout)
    rows = torch.arange(sources.numel()).view_as(sources)
    return nn.functional.embedding(layout.way_back(rows), outputs.flatten(0, 1)).flatten(1)


class _Packed(torch.autograd.Function):
    """Both directions take each step together. All that does not depend on the step before is one large product."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, of_input: Tensor, of_output: Tensor, bias: Tensor, layout: Layout
    ) -> Tensor:
        # tanh(x) is 2 sigmoid(2x) - 1, and one sigmoid over all four gates is several times quicker.
        size = of_output.size(2)
        scale = bias.new_tensor([1, 1, 2, 1]).repeat_interleave(size)
        gates, recurrent = torch.bmm(inputs, (of_input * scale[:, None]).mT), of_output.mT * scale
        cells, squashed, outputs = (gates.new_empty(*gates.shape[:2], size) for _ in range(3))
        bias, before = (bias * scale).unsqueeze(1), None
        for gate, cell, squash, output in zip(*map(layout.steps, (gates, cells, squashed, outputs)), strict=True):
            rest = bias if before is None else torch.baddbmm(bias, before[1][:, : gate.size(1)], recurrent)
            admit, keep, candidate, show = gate.add_(rest).sigmoid_().chunk(4, 2)
            torch.mul(admit, candidate.mul_(2).sub_(1), out=cell)
            if before is not None:
                cell.addcmul_(keep, before[0][:, : gate.size(1)])
            torch.mul(torch.add(cell, cell, out=squash).sigmoid_().mul_(2).sub_(1), show, out=output)
            before = cell, output
        context.save_for_backward(inputs, of_input, of_output, gates, cells, squashed, outputs)
        context.layout = layout
        return outputs

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        inputs, of_input, of_output, gates, cells, squashed, outputs = context.saved_tensors
        layout, aten, first = context.layout, torch.ops.aten, context.layout.sizes[0]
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
        parts, after = (slopes, gradient.clone(), aten.tanh_backward(show, squashed), keep), None
        for slope, output, cell, kept in reversed(list(zip(*map(layout.steps, parts), strict=True))):
            if after is not None:
                output[:, : after[0].size(1)].add_(torch.bmm(after[0], of_output))
            cell *= output
            if after is not None:
                cell[:, : after[0].size(1)].addcmul_(after[1], after[2])
            slope[:, :, :3].mul_(cell.unsqueeze(2))
            slope[:, :, 3].mul_(output)
            after = slope.flatten(2), cell, kept
        of_gates = slopes.flatten(2)
        of_recurrent = of_gates[:, first:].mT @ outputs.index_select(1, previous)
        return of_gates @ of_input, of_gates.mT @ inputs, of_recurrent, of_gates.sum(1), None
