"""The building blocks of models. Their parameters have AllenNLP's names, which configs' regexes refer to."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.modules.attention import Attention
    from allentrain.modules.augmented_lstm import AugmentedLstm, StackedAlternatingLstm, StackedBidirectionalLstm
    from allentrain.modules.backbones import Backbone
    from allentrain.modules.conditional_random_field import ConditionalRandomField
    from allentrain.modules.feedforward import FeedForward
    from allentrain.modules.layers import GatedSum, Highway, LayerNorm, Maxout
    from allentrain.modules.matrix_attention import MatrixAttention
    from allentrain.modules.scalar_mix import ScalarMix
    from allentrain.modules.seq2seq_encoders import Seq2SeqEncoder
    from allentrain.modules.seq2vec_encoders import Seq2VecEncoder
    from allentrain.modules.span_extractors import SpanExtractor
    from allentrain.modules.text_field_embedders import TextFieldEmbedder
    from allentrain.modules.time_distributed import TimeDistributed
    from allentrain.modules.token_embedders import Embedding, TokenEmbedder
    from allentrain.modules.weighted_crf import (
        ConditionalRandomFieldWeightEmission,
        ConditionalRandomFieldWeightLannoy,
        ConditionalRandomFieldWeightTrans,
    )
    from allentrain.nn.dropout import InputVariationalDropout
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "Attention",
    "AugmentedLstm",
    "Backbone",
    "ConditionalRandomField",
    "ConditionalRandomFieldWeightEmission",
    "ConditionalRandomFieldWeightLannoy",
    "ConditionalRandomFieldWeightTrans",
    "Embedding",
    "FeedForward",
    "GatedSum",
    "Highway",
    "InputVariationalDropout",
    "LayerNorm",
    "MatrixAttention",
    "Maxout",
    "ScalarMix",
    "Seq2SeqEncoder",
    "Seq2VecEncoder",
    "SpanExtractor",
    "StackedAlternatingLstm",
    "StackedBidirectionalLstm",
    "TextFieldEmbedder",
    "TimeDistributed",
    "TokenEmbedder",
]
