"""The heads of multitask models, under the path that AllenNLP's projects import them by."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.models.head import Head
    from allentrain.tasks.classification.head import ClassifierHead
    from allentrain.tasks.tagging.heads import CrfTaggerHead, TaggerHead, TaggingHead
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = ["ClassifierHead", "CrfTaggerHead", "Head", "TaggerHead", "TaggingHead"]
