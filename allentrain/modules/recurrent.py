"""Runs recurrent modules over padded batches, so that padding changes nothing."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from allentrain.common.checks import ConfigurationError
from allentrain.modules.augmented_lstm import AugmentedLstm, StackedAlternatingLstm, StackedBidirectionalLstm
from allentrain.modules.packed_lstm import run_lstm
from allentrain.modules.padded_lstm import run_padded_lstm
from allentrain.nn.fast_paths import may_stand_in, run_as, runs_on_host
from allentrain.nn.host import on_host, to_device
from allentrain.nn.util import mask_or_ones

Nonlinearity = Literal["tanh", "relu"]


class RecurrentWrapper(nn.Module):
    """What the sequence and the vector encoders share. The module is called as `nn.LSTM` is.

    The subclasses that build their own module have these keys in common.

    Args:
        input_size: The size of each token's vector as it comes in.
        hidden_size: The size of the state in each direction. The output has this size, or twice it if there are two
            directions.
        num_layers: How many layers are stacked, each reading the outputs of the one below.
    """

    def __init__(self, module: Any) -> None:
        super().__init__()
        if not getattr(module, "batch_first", True):
            raise ConfigurationError("The recurrent module must have batch_first=True.")
        self._module = module

    def get_input_dim(self) -> int:
        return self._module.input_size

    def get_output_dim(self) -> int:
        size = getattr(self._module, "proj_size", 0) or self._module.hidden_size
        return 2 * size if self.is_bidirectional() else size

    def is_bidirectional(self) -> bool:
        return getattr(self._module, "bidirectional", False)

    def _encode(self, inputs: Tensor, mask: Tensor | None, state: Any, needs_state: bool = False) -> tuple[Tensor, Any]:
        """The output at every token, with zeros at padding, and the final state if that is needed."""
        module = self._module
        lengths = mask_or_ones(mask, inputs).sum(1)
        # The CPU has no fp16 kernels for these modules, and bf16 ones only with the instructions for them.
        has_kernels = torch.get_autocast_dtype("cpu") == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
        if inputs.is_cpu and torch.is_autocast_enabled("cpu") and not has_kernels:
            with torch.autocast("cpu", enabled=False):
                return self._encode(inputs.float(), mask, state, needs_state)
        is_plain = state is None and not needs_state and not getattr(module, "proj_size", 0)
        if is_plain and may_stand_in(module, kinds=[nn.LSTM], through_wrappers=True):
            if not runs_on_host(inputs):
                return run_as(module, run_padded_lstm, inputs, lengths), None
            if lengths.any():
                return run_as(module, run_lstm, inputs, lengths), None
        return _run_packed(module, inputs, mask, state)


def _run_packed(module: nn.Module, inputs: Tensor, mask: Tensor | None, state: Any) -> tuple[Tensor, Any]:
    """As with `pack_padded_sequence` and `pad_packed_sequence`, which each wait for a GPU."""
    size, width = inputs.shape[:2]
    lengths = torch.full((size,), width) if mask is None else on_host(mask).bool().sum(1)
    longest_first, order = lengths.clamp(min=1).sort(descending=True)
    steps = torch.arange(int(longest_first[0])).unsqueeze(1)
    is_running = steps < longest_first
    places = (order * width + steps)[is_running]
    sent = [to_device(part, inputs.device) for part in (places, order, order.argsort(), lengths > 0)]
    places, order, way_back, has_tokens = sent
    packed = PackedSequence(inputs.flatten(0, 1).index_select(0, places), is_running.sum(1), order, way_back)
    packed, state = module(packed, state)
    outputs = packed.data.new_zeros(size * width, *packed.data.shape[1:]).index_copy_(0, places, packed.data)
    return outputs.unflatten(0, (size, width)) * has_tokens.view(-1, 1, 1), state


class TorchRecurrent(RecurrentWrapper):
    """Builds one of torch's recurrent modules, `kind`, from config keys.

    Args:
        bias: Whether the layers have bias weights.
        dropout: In training, the chance that a feature is dropped between two layers. With one layer, it has no effect.
        bidirectional: Also reads the text backwards, and joins the two directions' outputs.
    """

    kind: ClassVar[Any]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        settings = {"bias": bias, "dropout": dropout, "bidirectional": bidirectional}
        super().__init__(self.kind(input_size, hidden_size, num_layers, batch_first=True, **settings))


class Elman(TorchRecurrent):
    """Builds torch's `RNN`.

    Args:
        nonlinearity: The function that is applied to the new state at each step.
    """

    kind = nn.RNN

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, nonlinearity: Nonlinearity = "tanh", **kwargs: Any
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, **kwargs)
        # As `nn.RNN` sets them. The other kinds take no such argument, and it does not change the weights.
        self._module.nonlinearity = nonlinearity
        self._module.mode = f"RNN_{nonlinearity.upper()}"


class Augmented(RecurrentWrapper):
    """Builds an `AugmentedLstm`."""

    forwards_keys_to = AugmentedLstm

    def __init__(self, input_size: int, hidden_size: int, **kwargs: Any) -> None:
        super().__init__(AugmentedLstm(input_size, hidden_size, **kwargs))


class Alternating(RecurrentWrapper):
    """Builds a `StackedAlternatingLstm`."""

    forwards_keys_to = StackedAlternatingLstm

    def __init__(self, input_size: int, hidden_size: int, num_layers: int, **kwargs: Any) -> None:
        super().__init__(StackedAlternatingLstm(input_size, hidden_size, num_layers, **kwargs))


class Bidirectional(RecurrentWrapper):
    """Builds a `StackedBidirectionalLstm`."""

    forwards_keys_to = StackedBidirectionalLstm

    def __init__(self, input_size: int, hidden_size: int, num_layers: int, **kwargs: Any) -> None:
        super().__init__(StackedBidirectionalLstm(input_size, hidden_size, num_layers, **kwargs))
