"""The config system, errors, plugins and files. Nothing here imports torch."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.common.config.from_params import FromParams
    from allentrain.common.config.lazy import Lazy, Supplies
    from allentrain.common.config.params import Params
    from allentrain.common.config.registrable import Registrable
    from allentrain.common.config.sizes import After
    from allentrain.common.runtime.progress_bars import Tqdm
    from allentrain.common.util import JsonDict
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = ["After", "FromParams", "JsonDict", "Lazy", "Params", "Registrable", "Supplies", "Tqdm"]
