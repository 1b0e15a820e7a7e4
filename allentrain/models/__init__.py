"""The `Model` base class, the built-in models, and archives."""

from allentrain.models.adversarial import DomainAdversarial, VectorGan
from allentrain.models.archival import Archive, archive_model, load_archive
from allentrain.models.basic_classifier import BasicClassifier
from allentrain.models.bi_encoder import BiEncoder
from allentrain.models.biaffine_parser import BiaffineDependencyParser
from allentrain.models.heads import Head
from allentrain.models.language_model import LanguageModel, PretrainedLanguageModel
from allentrain.models.meta_tagger import MetaTagger
from allentrain.models.model import Model
from allentrain.models.multi_label_classifier import MultiLabelClassifier
from allentrain.models.multitask import MultiTaskModel
from allentrain.models.pairs import ESIM, DecomposableAttention
from allentrain.models.regressor import Regressor
from allentrain.models.simple_seq2seq import SimpleSeq2Seq
from allentrain.models.taggers import CrfTagger, SimpleTagger
from allentrain.models.transformer_qa import TransformerQA
from allentrain.models.transformer_seq2seq import TransformerSeq2Seq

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
