"""Python evaluates annotations only when asked, so they may use names that are not there when the program runs."""

import pytest

from allentrain.common.checks import ConfigurationError

SOURCE = """
from typing import TYPE_CHECKING
from allentrain.common import FromParams

if TYPE_CHECKING:
    from decimal import Decimal

class Wall(FromParams):
    def __init__(self, brick: Brick, price: Decimal | None = None):
        self.brick = brick

class Brick(FromParams):
    def __init__(self, size: int):
        self.size = size
"""


def test_a_later_class_is_built_and_a_name_for_type_checkers_does_no_harm():
    names = {"__name__": __name__}
    exec(SOURCE, names)
    assert names["Wall"].from_params({"brick": {"size": 3}}).brick.size == 3
    with pytest.raises(ConfigurationError, match="size"):
        names["Wall"].from_params({"brick": {"size": "large"}})
