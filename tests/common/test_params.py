import pytest
from hypothesis import given
from hypothesis import strategies as st

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError

CONFIG = {"trainer": {"optimizer": "adam", "num_epochs": 3, "callbacks": [{"type": "a"}]}}
keys = st.sampled_from("abc")
trees = st.dictionaries(keys, st.recursive(st.integers(), lambda inner: st.dictionaries(keys, inner, min_size=1)))


def test_jsonnet_has_imports_and_environment_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("RATE", "0.5")
    monkeypatch.setenv("NOT_UTF8", "\udcff")
    (tmp_path / "base.libsonnet").write_text("{ a: 1, b: { c: 2 } }")
    source = "(import 'base.libsonnet') + { b+: { rate: std.parseJson(std.extVar('RATE')), name: std.extVar('N') } }"
    (tmp_path / "config.jsonnet").write_text(source, encoding="utf-8-sig")
    params = Params.from_file(tmp_path / "config.jsonnet", ext_vars={"N": "é"})
    assert params.as_dict() == {"a": 1, "b": {"c": 2, "rate": 0.5, "name": "é"}}


@pytest.mark.parametrize(
    ("source", "message"),
    [("{ a: 1,\n b: }", r"c\.jsonnet:2"), ("{ a: std.extVar('UNSET_X') }", "UNSET_X"), ("[1]", "must be an object")],
)
def test_a_broken_config_names_the_place(tmp_path, source, message):
    (tmp_path / "c.jsonnet").write_text(source)
    with pytest.raises(ConfigurationError, match=message):
        Params.from_file(tmp_path / "c.jsonnet")


def test_a_dotted_override_sets_one_value_and_makes_its_parents():
    overrides = "{'trainer.optimizer.lr': 0.1, 'trainer.callbacks.0.type': 'b', 'x.y.z': 1}"
    assert Params(CONFIG).with_overrides(overrides).as_dict() == {
        "trainer": {"optimizer": {"type": "adam", "lr": 0.1}, "num_epochs": 3, "callbacks": [{"type": "b"}]},
        "x": {"y": {"z": 1}},
    }
    assert CONFIG["trainer"]["optimizer"] == "adam"


def test_a_nested_override_replaces_and_names_what_it_dropped(caplog):
    assert Params(CONFIG).with_overrides("{trainer: {num_epochs: 1}}").as_dict() == {"trainer": {"num_epochs": 1}}
    assert "trainer.optimizer, trainer.callbacks" in caplog.text


@pytest.mark.parametrize("key", ["trainer.callbacks.1.type", "trainer.callbacks.x", "trainer.num_epochs.x"])
def test_an_override_that_has_no_place_is_refused(key):
    with pytest.raises(ConfigurationError, match=key):
        Params(CONFIG).with_overrides({key: 1})


@given(trees)
def test_a_config_is_rebuilt_by_its_dotted_keys(tree):
    assert Params({}).with_overrides(Params(tree).as_flat_dict()).as_dict() == tree


def test_popping_names_the_path():
    trainer = Params(CONFIG).duplicate().pop("trainer")
    assert trainer.pop_int("num_epochs") == 3
    with pytest.raises(ConfigurationError, match=r"trainer\.patience is required"):
        trainer.pop("patience")
    with pytest.raises(ConfigurationError, match="Did you mean adamw"):
        trainer.pop_choice("optimizer", ["sgd", "adamw"])
