"""Encoders that give one vector for a whole sequence."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.modules.seq2vec_encoders.bag import BagOfEmbeddingsEncoder
    from allentrain.modules.seq2vec_encoders.cnn import CnnEncoder
    from allentrain.modules.seq2vec_encoders.poolers import BertPooler, ClsPooler
    from allentrain.modules.seq2vec_encoders.recurrent import (
        AugmentedLstmSeq2VecEncoder,
        GruSeq2VecEncoder,
        LstmSeq2VecEncoder,
        PytorchSeq2VecWrapper,
        RnnSeq2VecEncoder,
        StackedAlternatingLstmSeq2VecEncoder,
        StackedBidirectionalLstmSeq2VecEncoder,
    )
    from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "AugmentedLstmSeq2VecEncoder",
    "BagOfEmbeddingsEncoder",
    "BertPooler",
    "ClsPooler",
    "CnnEncoder",
    "GruSeq2VecEncoder",
    "LstmSeq2VecEncoder",
    "PytorchSeq2VecWrapper",
    "RnnSeq2VecEncoder",
    "Seq2VecEncoder",
    "StackedAlternatingLstmSeq2VecEncoder",
    "StackedBidirectionalLstmSeq2VecEncoder",
]
