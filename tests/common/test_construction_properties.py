"""Any value that fits an annotation is built as it is, and one that does not is refused with its path."""

from dataclasses import make_dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allentrain.common import FromParams
from allentrain.common.checks import ConfigurationError

KEYS = st.text("abc", min_size=1, max_size=2)
# Each case is an annotation, a config, what that must become, and the path of a leaf in it.
LEAVES = st.one_of(st.integers(), st.text(), st.booleans(), st.floats(allow_nan=False)).map(
    lambda value: (type(value), value, value, [])
)


@st.composite
def wrapped(draw, cases):
    annotation, config, expected, path = draw(cases)
    key, holder = draw(KEYS), make_dataclass("Holder", [("inner", annotation)], bases=(FromParams,))
    return draw(
        st.sampled_from(
            [
                (list[annotation], [config], [expected], [0, *path]),
                (tuple[str, annotation], [key, config], (key, expected), [1, *path]),
                (dict[str, annotation], {key: config}, {key: expected}, [key, *path]),
                (annotation | None, config, expected, path),
                (holder, {"inner": config}, holder(expected), ["inner", *path]),
            ]
        )
    )


def spoilt(config, path):
    if not path:
        return [[]]
    twin = config.copy()
    twin[path[0]] = spoilt(config[path[0]], path[1:])
    return twin


@given(st.recursive(LEAVES, wrapped, max_leaves=6))
def test_a_config_is_built_by_its_annotations_at_any_depth(case):
    annotation, config, expected, path = case
    top = make_dataclass("Top", [("top", annotation)], bases=(FromParams,))
    assert top.from_params({"top": config}) == top(expected)
    with pytest.raises(ConfigurationError) as caught:
        top.from_params({"top": spoilt(config, path)})
    assert caught.value.path == ".".join(map(str, ["top", *path]))
