"""The `Model` base class, the built-in models, and archives."""

from allentrain.models.adversarial import DomainAdversarial, VectorGan
from allentrain.models.archival import Archive, archive_model, load_archive
from allentrain.models.basic_classifier import BasicClassifier
from allentrain.models.bi_encoder import BiEncoder
from allentrain.models.heads import Head
from allentrain.models.meta_tagger import MetaTagger
from allentrain.models.model import Model
from allentrain.models.multi_label_classifier import MultiLabelClassifier
from allentrain.models.multitask import MultiTaskModel
from allentrain.models.regressor import Regressor
from allentrain.models.taggers import CrfTagger, SimpleTagger

__all__ = [
    "Archive",
    "BasicClassifier",
    "BiEncoder",
    "CrfTagger",
    "DomainAdversarial",
    "Head",
    "MetaTagger",
    "Model",
    "MultiLabelClassifier",
    "MultiTaskModel",
    "Regressor",
    "SimpleTagger",
    "VectorGan",
    "archive_model",
    "load_archive",
]
