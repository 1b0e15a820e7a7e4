"""The `Model` base class, the built-in models, and archives."""

from allentrain.models.archival import Archive, archive_model, load_archive
from allentrain.models.basic_classifier import BasicClassifier
from allentrain.models.heads import Head
from allentrain.models.model import Model
from allentrain.models.multitask import MultiTaskModel
from allentrain.models.taggers import CrfTagger, SimpleTagger

__all__ = [
    "Archive",
    "BasicClassifier",
    "CrfTagger",
    "Head",
    "Model",
    "MultiTaskModel",
    "SimpleTagger",
    "archive_model",
    "load_archive",
]
