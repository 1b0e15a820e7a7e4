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

    def __init__(self) -> None:
        self.add_state("parts", [], merge=lambda first, _: first)

    def of_first(self, rows: int, device: torch.device) -> Any:
        self.parts = [nn.functional.pad(each, (0, 0, 0, max(0, rows - each.size(1)))).to(device) for each in self.parts]
        state = [each[:, :rows].contiguous() for each in self.parts]
        return tuple(state) if len(state) > 1 else next(iter(state), None)

    def update(self, state: Any, is_used: Tensor) -> None:
        new, rows = [each.detach() for each in (state if isinstance(state, tuple) else [state])], len(is_used)
        self.parts = [
            torch.cat([each.where(is_used.view(1, -1, 1), old[:, :rows]), old[:, rows:]], dim=1)
            for each, old in zip(new, self.parts or map(torch.zeros_like, new), strict=True)
        ]


class Stateful(RecurrentWrapper, Seq2SeqEncoder):
    """With `stateful`, each row of a batch starts from the state in which that row of the last batch ended."""

    def __init__(self, *args: Any, stateful: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stateful, self._carried = stateful, CarriedState() if stateful else None

    def forward(self, inputs: Tensor, mask: Tensor | None, hidden_state: Any = None) -> Tensor:
        if self._carried is None:
            return self._encode(inputs, mask, hidden_state)[0]
        if hidden_state is not None:
            raise ValueError("A stateful encoder keeps its own hidden state.")
        outputs, state = self._encode(inputs, mask, self._carried.of_first(len(inputs), inputs.device), True)
        self._carried.update(state, mask_or_ones(mask, inputs).any(1))
        return outputs

    def reset_states(self, mask: Tensor | None = None) -> None:
        """Of all rows, or of those where `mask` is true."""
        if self._carried is not None:
            self._carried.parts = [] if mask is None else [each * ~mask.view(1, -1, 1) for each in self._carried.parts]


class PytorchSeq2SeqWrapper(Stateful):
    def __init__(self, module: Any, stateful: bool = False) -> None:
        super().__init__(module, stateful=stateful)


@Seq2SeqEncoder.register("lstm")
class LstmSeq2SeqEncoder(Stateful, TorchRecurrent):
    kind = nn.LSTM


@Seq2SeqEncoder.register("gru")
class GruSeq2SeqEncoder(Stateful, TorchRecurrent):
    kind = nn.GRU


@Seq2SeqEncoder.register("rnn")
class RnnSeq2SeqEncoder(Stateful, Elman):
    pass


@Seq2SeqEncoder.register("augmented_lstm")
class AugmentedLstmSeq2SeqEncoder(Stateful, Augmented):
    pass


@Seq2SeqEncoder.register("alternating_lstm")
class StackedAlternatingLstmSeq2SeqEncoder(Stateful, Alternating):
    pass


@Seq2SeqEncoder.register("stacked_bidirectional_lstm")
class StackedBidirectionalLstmSeq2SeqEncoder(Stateful, Bidirectional):
    pass
