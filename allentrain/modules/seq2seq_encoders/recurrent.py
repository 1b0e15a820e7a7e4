"""LSTM and GRU sequence encoders."""

from typing import Any

from torch import Tensor, nn

from allentrain.modules.recurrent import RecurrentWrapper, TorchRecurrent
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder


class PytorchSeq2SeqWrapper(RecurrentWrapper, Seq2SeqEncoder):
    def forward(self, inputs: Tensor, mask: Tensor | None, hidden_state: Any = None) -> Tensor:
        return self._encode(inputs, mask, hidden_state)


@Seq2SeqEncoder.register("lstm")
class LstmSeq2SeqEncoder(TorchRecurrent, PytorchSeq2SeqWrapper):
    kind = nn.LSTM


@Seq2SeqEncoder.register("gru")
class GruSeq2SeqEncoder(TorchRecurrent, PytorchSeq2SeqWrapper):
    kind = nn.GRU
