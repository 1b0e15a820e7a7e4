"""LSTM and GRU encoders that give their last layer's final states."""

from typing import Any

from torch import Tensor, nn

from allentrain.modules.recurrent import RecurrentWrapper, TorchRecurrent
from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
from allentrain.nn.util import get_final_encoder_states, mask_or_ones


class PytorchSeq2VecWrapper(RecurrentWrapper, Seq2VecEncoder):
    def forward(self, inputs: Tensor, mask: Tensor | None, hidden_state: Any = None) -> Tensor:
        outputs = self._encode(inputs, mask, hidden_state)
        return get_final_encoder_states(outputs, mask_or_ones(mask, inputs), self.is_bidirectional())


@Seq2VecEncoder.register("lstm")
class LstmSeq2VecEncoder(TorchRecurrent, PytorchSeq2VecWrapper):
    kind = nn.LSTM


@Seq2VecEncoder.register("gru")
class GruSeq2VecEncoder(TorchRecurrent, PytorchSeq2VecWrapper):
    kind = nn.GRU
