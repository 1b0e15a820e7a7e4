"""`model.tar.gz`: a trained model with everything that it needs but plugin code."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.archives.loading import Archive, load_archive
    from allentrain.archives.packing import archive_model
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = ["Archive", "archive_model", "load_archive"]
