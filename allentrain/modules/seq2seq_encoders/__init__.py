"""Encoders that give a vector for each token."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.modules.seq2seq_encoders.compose import ComposeEncoder
    from allentrain.modules.seq2seq_encoders.gated_cnn import GatedCnnEncoder
    from allentrain.modules.seq2seq_encoders.recurrent import (
        AugmentedLstmSeq2SeqEncoder,
        GruSeq2SeqEncoder,
        LstmSeq2SeqEncoder,
        PytorchSeq2SeqWrapper,
        RnnSeq2SeqEncoder,
        StackedAlternatingLstmSeq2SeqEncoder,
        StackedBidirectionalLstmSeq2SeqEncoder,
    )
    from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder
    from allentrain.modules.seq2seq_encoders.tokenwise import FeedForwardEncoder, PassThroughEncoder
    from allentrain.modules.seq2seq_encoders.transformer import PytorchTransformer
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "AugmentedLstmSeq2SeqEncoder",
    "ComposeEncoder",
    "FeedForwardEncoder",
    "GatedCnnEncoder",
    "GruSeq2SeqEncoder",
    "LstmSeq2SeqEncoder",
    "PassThroughEncoder",
    "PytorchSeq2SeqWrapper",
    "PytorchTransformer",
    "RnnSeq2SeqEncoder",
    "Seq2SeqEncoder",
    "StackedAlternatingLstmSeq2SeqEncoder",
    "StackedBidirectionalLstmSeq2SeqEncoder",
]
