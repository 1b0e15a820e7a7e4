from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest

from allentrain.common import FromParams, Lazy, Params, Registrable, Supplies
from allentrain.common.checks import ConfigurationError


class Animal(Registrable):
    default_implementation = "cat"


@Animal.register("cat")
@Animal.register("kitten", constructor="young")
@dataclass
class Cat(Animal):
    lives: int = 9

    @classmethod
    def young(cls, weeks: int) -> Cat:
        return cls(lives=weeks * 100)


@Animal.register("dog")
@dataclass
class Dog(Animal):
    name: str
    owner: str = "nobody"


@Animal.register("puppy")
class Puppy(Dog):
    def __init__(self, toy: str = "ball", **kwargs):
        super().__init__(**kwargs)
        self.toy = toy


@dataclass
class Zoo(FromParams):
    star: Animal | None = None
    herd: list[Animal] | None = None
    pens: dict[int, Animal] | None = None
    pair: tuple[str, Animal] | None = None
    sizes: tuple[float, ...] = ()
    keepers: set[str] | None = None
    either: int | list[int] | Animal = 0
    season: Literal["summer", "winter"] = "summer"
    plan: Path | None = None
    is_open: bool = True
    later: Annotated[Lazy[Animal], Supplies("name")] | None = None
    unsaid: Lazy[Animal] | None = None


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("star", {}, Cat()),
        ("star", None, None),
        ("star", "cat", Cat()),
        ("star", {"type": "kitten", "weeks": 2}, Cat(200)),
        ("star", {"type": f"{__name__}.Dog", "name": "Rex"}, Dog("Rex")),
        ("herd", [{"lives": 1}, {"type": "dog", "name": "Rex"}], [Cat(1), Dog("Rex")]),
        ("pens", {"-3": "cat"}, {-3: Cat()}),
        ("pair", ["a", {"lives": 2}], ("a", Cat(2))),
        ("sizes", [1, 2.5], (1.0, 2.5)),
        ("keepers", ["a", "a"], {"a"}),
        ("either", 3, 3),
        ("either", [3], [3]),
        ("either", {"lives": 3}, Cat(3)),
        ("season", "winter", "winter"),
        ("plan", "a/b", Path("a/b")),
    ],
)
def test_construction_follows_annotations(key, value, expected):
    built = getattr(Zoo.from_params(Params({key: value})), key)
    assert built == expected
    assert type(built) is type(expected)


@pytest.mark.parametrize(
    ("config", "parts"),
    [
        ({"stars": {}}, ["stars is not a key", "Did you mean star?"]),
        ({"herd": [{}, {"live": 1}]}, ["herd.1.live is not a key of the cat", "Did you mean lives?"]),
        ({"pens": {"1": {"type": "dgo"}}}, ["pens.1.type", "Did you mean dog?"]),
        ({"star": {"type": "dog"}}, ["star.name is required"]),
        ({"star": {"lives": "9"}}, ["star.lives must be a whole number", "Drop the quotes"]),
        ({"star": {"lives": 1.5}}, ["star.lives must be a whole number"]),
        ({"star": {"lives": True}}, ["star.lives must be a whole number"]),
        ({"is_open": "false"}, ["is_open must be true or false"]),
        ({"season": "winetr"}, ["season cannot be", "Did you mean winter?"]),
        ({"pair": ["a"]}, ["pair must be a list of 2 items"]),
        ({"keepers": "abc"}, ["keepers must be a list"]),
        ({"either": {"live": 1}}, ["either.live is not a key"]),
        ({"either": 1.5}, ["either must be a whole number or a list or an object"]),
        ({"later": {"type": "dog", "onwer": "x"}}, ["later.onwer", "Did you mean owner?"]),
        ({"later": {"type": "kitten"}}, ["later.weeks is required"]),
        ({"unsaid": {"type": "dog", "owner": 3}}, ["unsaid.owner must be a string"]),
        ({"star": {"type": "puppy", "name": "x", "toys": "y"}}, ["star.toys", "Did you mean toy?"]),
        ({"star": {"type": "pathlib.Path"}}, ["not a subclass of Animal"]),
        ({"star": {"type": "no_such_module.Cat"}}, ["cannot be imported"]),
    ],
)
def test_a_mistake_at_any_depth_names_its_path_and_the_remedy(config, parts):
    with pytest.raises(ConfigurationError) as error:
        Zoo.from_params(Params(config))
    for part in parts:
        assert part in str(error.value)


def test_keys_are_inherited_through_kwargs():
    puppy = Animal.from_params(Params({"type": "puppy", "name": "Rex", "toy": "rope"}))
    assert (puppy.name, puppy.toy) == ("Rex", "rope")


def test_extras_reach_any_depth_and_yield_to_the_config():
    zoo = Zoo.from_params(Params({"herd": ["dog", {"type": "dog", "name": "Own"}]}), name="Given")
    assert zoo.herd == [Dog("Given"), Dog("Own")]


def test_a_lazy_part_is_built_anew_with_late_arguments():
    later = Zoo.from_params(Params({"later": {"type": "dog", "owner": "Kim"}})).later
    assert [later.construct(name="a"), later.construct(name="b")] == [Dog("a", "Kim"), Dog("b", "Kim")]


def test_nothing_is_built_until_everything_is_checked():
    built = []

    @Animal.register("spy", exist_ok=True)
    class Spy(Animal):
        def __init__(self):
            built.append(self)

    with pytest.raises(ConfigurationError):
        Zoo.from_params(Params({"star": "spy", "season": "never"}))
    assert not built
    Zoo.from_params(Params({"star": "spy"}))
    assert built


def test_a_constructor_s_complaint_gets_the_config_path():
    @Animal.register("fussy", exist_ok=True)
    class Fussy(Animal):
        def __init__(self):
            raise ValueError("not today")

    with pytest.raises(ConfigurationError, match=r"herd\.0: not today"):
        Zoo.from_params(Params({"herd": ["fussy"]}))


def test_a_class_with_its_own_from_params_must_use_every_key():
    @Animal.register("manual", exist_ok=True)
    class Manual(Animal):
        @classmethod
        def from_params(cls, params):
            return Cat(params.pop_int("lives"))

    assert Zoo.from_params(Params({"star": {"type": "manual", "lives": 2}})).star == Cat(2)
    with pytest.raises(ConfigurationError, match=r"star\.colour"):
        Zoo.from_params(Params({"star": {"type": "manual", "lives": 2, "colour": "red"}}))


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(ConfigurationError, match="is taken by"):
        Animal.register("cat")(Dog)
    assert Animal.by_name("cat") is Cat
    assert Animal.list_available()[0] == "cat"
