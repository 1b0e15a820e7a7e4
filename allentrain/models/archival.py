"""Archives, under the path that AllenNLP's projects import them by."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.archives.file_names import (
        ARCHIVE_NAME,
        BEST_WEIGHTS_NAME,
        CONFIG_NAME,
        FORMAT_VERSION,
        META_NAME,
        PRETRAINED_NAME,
        VOCABULARY_NAME,
        WEIGHTS_NAME,
    )
    from allentrain.archives.further_training import load_for_training, starting_from
    from allentrain.archives.loading import Archive, describe_archive, load_archive, read_archived_weights
    from allentrain.archives.packing import archive_model
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "ARCHIVE_NAME",
    "BEST_WEIGHTS_NAME",
    "CONFIG_NAME",
    "FORMAT_VERSION",
    "META_NAME",
    "PRETRAINED_NAME",
    "VOCABULARY_NAME",
    "WEIGHTS_NAME",
    "Archive",
    "archive_model",
    "describe_archive",
    "load_archive",
    "load_for_training",
    "read_archived_weights",
    "starting_from",
]
