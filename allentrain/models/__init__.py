"""The `Model` base class, the built-in models, and archives."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.archives.loading import Archive, load_archive
    from allentrain.archives.packing import archive_model
    from allentrain.models.adversarial import DomainAdversarial
    from allentrain.models.head import Head
    from allentrain.models.model import Model
    from allentrain.models.multitask import MultiTaskModel
    from allentrain.tasks.classification.basic_classifier import BasicClassifier
    from allentrain.tasks.classification.multi_label_classifier import MultiLabelClassifier
    from allentrain.tasks.classification.regressor import Regressor
    from allentrain.tasks.language_modeling.models import LanguageModel, PretrainedLanguageModel
    from allentrain.tasks.pairs.models import ESIM, DecomposableAttention
    from allentrain.tasks.parsing.models import BiaffineDependencyParser
    from allentrain.tasks.question_answering.models import TransformerQA
    from allentrain.tasks.retrieval.models import BiEncoder
    from allentrain.tasks.seq2seq.simple_seq2seq import SimpleSeq2Seq
    from allentrain.tasks.seq2seq.transformer_seq2seq import TransformerSeq2Seq
    from allentrain.tasks.tagging.meta_tagger import MetaTagger
    from allentrain.tasks.tagging.models import CrfTagger, SimpleTagger
    from allentrain.tasks.vector_generation.models import VectorGan
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "ESIM",
    "Archive",
    "BasicClassifier",
    "BiEncoder",
    "BiaffineDependencyParser",
    "CrfTagger",
    "DecomposableAttention",
    "DomainAdversarial",
    "Head",
    "LanguageModel",
    "MetaTagger",
    "Model",
    "MultiLabelClassifier",
    "MultiTaskModel",
    "PretrainedLanguageModel",
    "Regressor",
    "SimpleSeq2Seq",
    "SimpleTagger",
    "TransformerQA",
    "TransformerSeq2Seq",
    "VectorGan",
    "archive_model",
    "load_archive",
]
