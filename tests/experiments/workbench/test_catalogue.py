from allentrain.experiments.catalogue import config_schema, describe
from allentrain.experiments.catalogue.entries import Catalogue, base_name


def built_in_entries():
    for base, entries in Catalogue().bases.items():
        for entry in entries:
            cls = base if entry.name is None else base.resolve_class_name(entry.name)[0]
            if cls.__module__.startswith(("allentrain.", "torch.")):
                yield f"{base_name(base)} {entry.name or ''}".strip(), entry


def test_every_component_and_every_key_is_explained():
    entries = list(built_in_entries())
    assert [name for name, entry in entries if not entry.doc] == []
    assert [(name, key) for name, entry in entries for key in entry.settings if not entry.settings[key].meaning] == []


def test_describe_and_the_schema_show_the_docstrings_text():
    meaning = "A `model.tar.gz`, or the run directory that holds one."
    assert meaning in " ".join(describe("model", "from_archive").split())
    assert f"'description': '{meaning}'" in repr(config_schema())


def test_describe_offers_no_key_that_the_class_refuses():
    assert "class_weights" in describe("model", "basic_classifier")
    assert "class_weights" not in describe("model", "regressor")
