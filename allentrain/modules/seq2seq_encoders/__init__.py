"""Encoders that give a vector for each token."""

from allentrain.modules.seq2seq_encoders.recurrent import GruSeq2SeqEncoder, LstmSeq2SeqEncoder, PytorchSeq2SeqWrapper
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder
from allentrain.modules.seq2seq_encoders.tokenwise import FeedForwardEncoder, PassThroughEncoder
from allentrain.modules.seq2seq_encoders.transformer import PytorchTransformer

__all__ = [
    "FeedForwardEncoder",
    "GruSeq2SeqEncoder",
    "LstmSeq2SeqEncoder",
    "PassThroughEncoder",
    "PytorchSeq2SeqWrapper",
    "PytorchTransformer",
    "Seq2SeqEncoder",
]
