"""Recurrent sequence encoders."""

from typing import Any

import torch
from torch import Tensor, nn

from allentrain.metrics import Metric
from allentrain.modules.recurrent import Alternating, Augmented, Bidirectional, Elman, RecurrentWrapper, TorchRecurrent
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder
from allentrain.nn.util import mask_or_ones


class CarriedState(Metric):
    """What each row's last sequence ended in.

    As a metric's state, it is saved in checkpoints, kept apart from validation's, and cleared after each epoch.
    """

    parts: list[Tensor]
    """Each (layers × directions, rows, size). An LSTM has two, its output and its memory, and the others one."""

    def __init__(self) -> None:
        self.add_state("parts", [], merge=lambda first, _: first)

    def of_first(self, rows: int, device: torch.device) -> Any:
        """The state of the first `rows` rows, as the module takes it. A row that is new starts from zeros."""
        if not self.parts:
            return None
        missing = max(0, rows - self.parts[0].size(1))
        self.parts = [nn.functional.pad(part, (0, 0, 0, missing)).to(device) for part in self.parts]
        state = tuple(part[:, :rows].contiguous() for part in self.parts)
        return state if len(state) > 1 else state[0]

    def update(self, state: Any, is_used: Tensor) -> None:
        """A row that had no tokens, or that is beyond this batch, keeps its old state."""
        new_parts = state if isinstance(state, tuple) else (state,)
        old_parts = self.parts or [torch.zeros_like(part) for part in new_parts]
        rows = len(is_used)
        self.parts = []
        for new, old in zip(new_parts, old_parts, strict=True):
            of_batch = new.detach().where(is_used.view(1, -1, 1), old[:, :rows])
            self.parts.append(torch.cat([of_batch, old[:, rows:]], dim=1))

    def clear_rows(self, is_cleared: Tensor) -> None:
        self.parts = [part * ~is_cleared.view(1, -1, 1) for part in self.parts]


class Stateful(RecurrentWrapper, Seq2SeqEncoder):
    """A recurrent encoder that gives its output at every token.

    Args:
        stateful: Each row of a batch starts from the state in which that row of the last batch ended, and not from
            zeros. It is for long texts that are cut up and read in order.
    """

    def __init__(self, *args: Any, stateful: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stateful = stateful
        self._carried = CarriedState() if stateful else None

    def forward(self, inputs: Tensor, mask: Tensor | None, hidden_state: Any = None) -> Tensor:
        if self._carried is None:
            return self._encode(inputs, mask, hidden_state)[0]
        if hidden_state is not None:
            raise ValueError("A stateful encoder keeps its own hidden state.")
        state = self._carried.of_first(len(inputs), inputs.device)
        outputs, state = self._encode(inputs, mask, state, needs_state=True)
        self._carried.update(state, mask_or_ones(mask, inputs).any(1))
        return outputs

    def reset_states(self, mask: Tensor | None = None) -> None:
        """Of all rows, or of those where `mask` is true."""
        if self._carried is None:
            return
        if mask is None:
            self._carried.parts = []
        else:
            self._carried.clear_rows(mask)


class PytorchSeq2SeqWrapper(Stateful):
    """Makes a sequence encoder of any module that is called as `nn.LSTM` is."""

    def __init__(self, module: Any, stateful: bool = False) -> None:
        super().__init__(module, stateful=stateful)


@Seq2SeqEncoder.register("lstm")
class LstmSeq2SeqEncoder(Stateful, TorchRecurrent):
    """An LSTM's output at every token."""

    kind = nn.LSTM


@Seq2SeqEncoder.register("gru")
class GruSeq2SeqEncoder(Stateful, TorchRecurrent):
    """A GRU's output at every token."""

    kind = nn.GRU


@Seq2SeqEncoder.register("rnn")
class RnnSeq2SeqEncoder(Stateful, Elman):
    """The output at every token of a recurrent network without gates."""


@Seq2SeqEncoder.register("augmented_lstm")
class AugmentedLstmSeq2SeqEncoder(Stateful, Augmented):
    """The output at every token of one LSTM layer with a highway connection and recurrent dropout."""


@Seq2SeqEncoder.register("alternating_lstm")
class StackedAlternatingLstmSeq2SeqEncoder(Stateful, Alternating):
    """The output at every token of augmented LSTM layers that read forwards and backwards in turn."""


@Seq2SeqEncoder.register("stacked_bidirectional_lstm")
class StackedBidirectionalLstmSeq2SeqEncoder(Stateful, Bidirectional):
    """The output at every token of augmented LSTM layers that each read in both directions."""
