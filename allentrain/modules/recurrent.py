"""Runs torch's recurrent modules over padded batches, so that padding changes nothing."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from allentrain.common.checks import ConfigurationError
from allentrain.modules.packed_lstm import run_lstm
from allentrain.nn.util import mask_or_ones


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
            return run_lstm(module, inputs, lengths)
        packed = pack_padded_sequence(inputs, lengths.clamp(min=1).cpu(), batch_first=True, enforce_sorted=False)
        outputs, _ = pad_packed_sequence(module(packed, hidden_state)[0], batch_first=True, total_length=inputs.size(1))
        return outputs * (lengths > 0).view(-1, 1, 1)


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
