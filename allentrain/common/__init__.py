"""The config system, errors, plugins and files. Nothing here imports torch."""

from allentrain.common.from_params import FromParams
from allentrain.common.lazy import Lazy, Supplies
from allentrain.common.params import Params
from allentrain.common.registrable import Registrable
from allentrain.common.sizes import After
from allentrain.common.tqdm import Tqdm
from allentrain.common.util import JsonDict

__all__ = ["After", "FromParams", "JsonDict", "Lazy", "Params", "Registrable", "Supplies", "Tqdm"]
