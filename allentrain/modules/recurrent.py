"""Runs torch's recurrent modules over padded batches, so that padding changes nothing."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from allentrain.common.checks import ConfigurationError
from allentrain.nn.dropout import dropout
from allentrain.nn.util import mask_or_ones

LENGTH_GROUPS = 3
MIN_GROUP_SIZE = 16


class RecurrentWrapper(nn.Module):
    """What the sequence and the vector encoders around `nn.LSTM`, `nn.GRU` and `nn.RNN` share."""

    def __init__(self, module: nn.RNNBase) -> None:
        super().__init__()
        if not module.batch_first:
            raise ConfigurationError("The recurrent module must have batch_first=True.")
        self._module = module

    def get_input_dim(self) -> int:
        return self._module.input_size

    def get_output_dim(self) -> int:
        return (self._module.proj_size or self._module.hidden_size) * (1 + self._module.bidirectional)

    def is_bidirectional(self) -> bool:
        return self._module.bidirectional

    def _encode(self, inputs: Tensor, mask: Tensor | None, hidden_state: Any) -> Tensor:
        """The output at every token, and zeros at padding."""
        module, lengths = self._module, mask_or_ones(mask, inputs).sum(1)
        # The CPU has no fp16 kernels for these modules, and bf16 ones only with the instructions for them.
        is_bf16 = torch.get_autocast_dtype("cpu") == torch.bfloat16
        if (
            inputs.is_cpu
            and torch.is_autocast_enabled("cpu")
            and not (is_bf16 and torch.cpu._is_avx512_bf16_supported())
        ):
            with torch.autocast("cpu", enabled=False):
                return self._encode(inputs.float(), mask, hidden_state)
        if (
            inputs.is_cpu
            and type(module) is nn.LSTM
            and not module.proj_size
            and hidden_state is None
            and lengths.any()
        ):
            return _run_lstm_unpacked(module, inputs, lengths)
        packed = pack_padded_sequence(inputs, lengths.clamp(min=1).cpu(), batch_first=True, enforce_sorted=False)
        outputs, _ = pad_packed_sequence(module(packed, hidden_state)[0], batch_first=True, total_length=inputs.size(1))
        return outputs * (lengths > 0).view(-1, 1, 1)


class _Layout(NamedTuple):
    """Maps the real tokens of a batch to time-major blocks of similar length, in one direction, and back."""

    sources: list[Tensor]
    way_back: Tensor


def _layout(lengths: Tensor, backward: bool) -> _Layout:
    starts = lengths.cumsum(0) - lengths
    rows = lengths.argsort(stable=True)[int((lengths == 0).sum()) :]
    sources, real = [], []
    for group in rows.chunk(max(1, min(LENGTH_GROUPS, len(rows) // MIN_GROUP_SIZE))):
        last, time = lengths[group] - 1, torch.arange(int(lengths[group[-1]])).unsqueeze(1)
        step = time.minimum(last)  # Padding repeats the final token. It comes last, so no real output sees it.
        sources.append(starts[group] + (last - step if backward else step))
        real.append((time <= last).flatten())
    slots = torch.cat(real).nonzero().squeeze(1)
    tokens = torch.cat([source.flatten() for source in sources])[slots]
    return _Layout(sources, torch.empty_like(slots).index_copy_(0, tokens, slots))


def _run_lstm_unpacked(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    """The same function as `lstm` on a packed sequence. oneDNN is much quicker, but runs only unpacked input."""
    real = (torch.arange(inputs.size(1)) < lengths.unsqueeze(1)).flatten().nonzero().squeeze(1)
    layouts = {suffix: _layout(lengths, bool(suffix)) for suffix in ("", "_reverse")[: 1 + lstm.bidirectional]}
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")[: 4 if lstm.bias else 2]
    tokens = inputs.flatten(0, 1).index_select(0, real)
    for layer in range(lstm.num_layers):
        if layer:
            tokens = dropout(tokens, lstm.dropout, lstm.training)
        directions = []
        for suffix, layout in layouts.items():
            weights = [getattr(lstm, f"{name}_l{layer}{suffix}") for name in names]
            blocks = [_run_one_way(nn.functional.embedding(source, tokens), weights) for source in layout.sources]
            directions.append(torch.cat(blocks).index_select(0, layout.way_back))
        tokens = torch.cat(directions, dim=1)
    padded = tokens.new_zeros(inputs.size(0) * inputs.size(1), tokens.size(1))
    return padded.index_copy(0, real, tokens).unflatten(0, inputs.shape[:2])


def _run_one_way(block: Tensor, weights: list[Tensor]) -> Tensor:
    zeros = block.new_zeros(1, block.size(1), weights[1].size(1))
    outputs, _, _ = torch.lstm(
        block, (zeros, zeros), weights, len(weights) == 4, 1, 0.0, torch.is_grad_enabled(), False, False
    )
    return outputs.flatten(0, 1)


class TorchRecurrent(RecurrentWrapper):
    """Builds the module `kind` from config keys."""

    kind: type[nn.RNNBase]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        kind: Any = self.kind
        super().__init__(
            kind(
                input_size,
                hidden_size,
                num_layers,
                bias,
                batch_first=True,
                dropout=dropout,
                bidirectional=bidirectional,
            )
        )
