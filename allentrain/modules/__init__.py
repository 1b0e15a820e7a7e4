"""The building blocks of models. Their parameters have AllenNLP's names, which configs' regexes refer to."""

from allentrain.modules.attention import Attention
from allentrain.modules.backbones import Backbone
from allentrain.modules.conditional_random_field import ConditionalRandomField
from allentrain.modules.feedforward import FeedForward
from allentrain.modules.matrix_attention import MatrixAttention
from allentrain.modules.scalar_mix import ScalarMix
from allentrain.modules.seq2seq_encoders import Seq2SeqEncoder
from allentrain.modules.seq2vec_encoders import Seq2VecEncoder
from allentrain.modules.text_field_embedders import TextFieldEmbedder
from allentrain.modules.time_distributed import TimeDistributed
from allentrain.modules.token_embedders import Embedding, TokenEmbedder

__all__ = [
    "Attention",
    "Backbone",
    "ConditionalRandomField",
    "Embedding",
    "FeedForward",
    "MatrixAttention",
    "ScalarMix",
    "Seq2SeqEncoder",
    "Seq2VecEncoder",
    "TextFieldEmbedder",
    "TimeDistributed",
    "TokenEmbedder",
]
