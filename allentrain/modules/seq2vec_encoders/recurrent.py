"""Recurrent encoders that give their last layer's final states."""

from typing import Any

from torch import Tensor, nn

from allentrain.modules.recurrent import Alternating, Augmented, Bidirectional, Elman, RecurrentWrapper, TorchRecurrent
from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
from allentrain.nn.util import get_final_encoder_states, mask_or_ones


class PytorchSeq2VecWrapper(RecurrentWrapper, Seq2VecEncoder):
    """Makes a vector encoder of any module that is called as `nn.LSTM` is."""

    def forward(self, inputs: Tensor, mask: Tensor | None, hidden_state: Any = None) -> Tensor:
        is_torch = isinstance(self._module, nn.RNNBase)
        outputs, state = self._encode(inputs, mask, hidden_state, needs_state=not is_torch)
        mask = mask_or_ones(mask, inputs)
        if is_torch:
            return get_final_encoder_states(outputs, mask, self.is_bidirectional())
        # The last layer may have read backwards, so its final output need not be at the last token.
        final_outputs = state[0]
        directions = 2 if self.is_bidirectional() else 1
        of_last_layer = final_outputs[-directions:].transpose(0, 1).flatten(1)
        return of_last_layer * mask.any(1, keepdim=True)


@Seq2VecEncoder.register("lstm")
class LstmSeq2VecEncoder(TorchRecurrent, PytorchSeq2VecWrapper):
    """An LSTM's output once it has read the whole sequence, in each direction."""

    kind = nn.LSTM


@Seq2VecEncoder.register("gru")
class GruSeq2VecEncoder(TorchRecurrent, PytorchSeq2VecWrapper):
    """A GRU's output once it has read the whole sequence, in each direction."""

    kind = nn.GRU


@Seq2VecEncoder.register("rnn")
class RnnSeq2VecEncoder(Elman, PytorchSeq2VecWrapper):
    """The final output, in each direction, of a recurrent network without gates."""


@Seq2VecEncoder.register("augmented_lstm")
class AugmentedLstmSeq2VecEncoder(Augmented, PytorchSeq2VecWrapper):
    """The final output of one LSTM layer with a highway connection and recurrent dropout."""


@Seq2VecEncoder.register("alternating_lstm")
class StackedAlternatingLstmSeq2VecEncoder(Alternating, PytorchSeq2VecWrapper):
    """The final output of the last of several augmented LSTM layers, which read forwards and backwards in turn."""


@Seq2VecEncoder.register("stacked_bidirectional_lstm")
class StackedBidirectionalLstmSeq2VecEncoder(Bidirectional, PytorchSeq2VecWrapper):
    """The two final outputs of the last of several augmented LSTM layers, which each read in both directions."""
