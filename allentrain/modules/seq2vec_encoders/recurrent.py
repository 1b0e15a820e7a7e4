"""Recurrent encoders that give their last layer's final states."""

from typing import Any

from torch import Tensor, nn

from allentrain.modules.recurrent import Alternating, Augmented, Bidirectional, Elman, RecurrentWrapper, TorchRecurrent
from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
from allentrain.nn.util import get_final_encoder_states, mask_or_ones


class PytorchSeq2VecWrapper(RecurrentWrapper, Seq2VecEncoder):
    def forward(self, inputs: Tensor, mask: Tensor | None, hidden_state: Any = None) -> Tensor:
        is_torch = isinstance(self._module, nn.RNNBase)
        outputs, state = self._encode(inputs, mask, hidden_state, needs_state=not is_torch)
        if not is_torch:  # Its last layer may have read backwards.
            last = state[0][-1 - self.is_bidirectional() :].transpose(0, 1).flatten(1)
            return last * mask_or_ones(mask, inputs).any(1, keepdim=True)
        return get_final_encoder_states(outputs, mask_or_ones(mask, inputs), self.is_bidirectional())


@Seq2VecEncoder.register("lstm")
class LstmSeq2VecEncoder(TorchRecurrent, PytorchSeq2VecWrapper):
    kind = nn.LSTM


@Seq2VecEncoder.register("gru")
class GruSeq2VecEncoder(TorchRecurrent, PytorchSeq2VecWrapper):
    kind = nn.GRU


@Seq2VecEncoder.register("rnn")
class RnnSeq2VecEncoder(Elman, PytorchSeq2VecWrapper):
    pass


@Seq2VecEncoder.register("augmented_lstm")
class AugmentedLstmSeq2VecEncoder(Augmented, PytorchSeq2VecWrapper):
    pass


@Seq2VecEncoder.register("alternating_lstm")
class StackedAlternatingLstmSeq2VecEncoder(Alternating, PytorchSeq2VecWrapper):
    pass


@Seq2VecEncoder.register("stacked_bidirectional_lstm")
class StackedBidirectionalLstmSeq2VecEncoder(Bidirectional, PytorchSeq2VecWrapper):
    pass
