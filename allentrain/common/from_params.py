"""The base class of everything that a config can build."""

from typing import Any, Self

from allentrain.common.construction import Place, plan_component
from allentrain.common.params import Params
from allentrain.common.util import JsonDict


class FromParams:
    """A class whose constructor's annotations are its config schema."""

    @classmethod
    def from_params(cls, params: Params | JsonDict | str, **extras: Any) -> Self:
        """Checks all of `params`, then builds it. A `Params` is left empty, as all of its keys have been used.

        `extras` go, by name, to every constructor at any depth that has such an argument and no value for it.
        """
        config, path = (params.params, params.history.rstrip(".")) if isinstance(params, Params) else (params, "")
        result = plan_component(cls, config, Place(path, frozenset(extras)), called_on=cls)(extras)
        if isinstance(params, Params):
            params.params = {}
        return result
