import json
import shutil
import sys
import tarfile

import pytest
import torch

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.models import load_archive
from allentrain.predictors import Predictor
from tests import samples


@pytest.fixture
def unpacked(archives, tmp_path):
    with tarfile.open(archives["basic_classifier"]) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    return tmp_path / "unpacked"


def test_an_archive_needs_nothing_outside_itself(tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    samples.write_corpora(work)
    (work / "glove.txt").write_text("Oslo 1 2 3 4 5 6\nAda 6 5 4 3 2 1\n")
    overrides = {"model.text_field_embedder.token_embedders.tokens.pretrained_file": str(work / "glove.txt")}
    model, _ = samples.train(samples.config(work, overrides=overrides), work / "run")
    shutil.move(work / "run/model.tar.gz", tmp_path)
    shutil.rmtree(work)
    loaded = load_archive(tmp_path / "model.tar.gz").model
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert Predictor.from_path(tmp_path / "model.tar.gz").predict("Oslo")["label"] in samples.NAMES


def test_an_archive_has_the_documented_files(unpacked):
    assert {path.name for path in unpacked.iterdir()} == {
        "config.json",
        "meta.json",
        "vocabulary",
        "weights.safetensors",
    }
    assert load_archive(unpacked).meta["format_version"] == 2


def test_a_newer_format_is_refused(unpacked):
    (unpacked / "meta.json").write_text('{"format_version": 99, "version": "9.0"}')
    with pytest.raises(DataError, match=r"allentrain 9\.0\. Upgrade"):
        load_archive(unpacked)


@pytest.mark.parametrize("damage", [lambda data: data[:-50], lambda data: data[:-4000] + b"?" + data[-3999:]])
def test_a_damaged_archive_is_refused(archives, tmp_path, damage):
    (tmp_path / "model.tar.gz").write_bytes(damage(archives["basic_classifier"].read_bytes()))
    with pytest.raises(DataError, match="cannot be unpacked"):
        load_archive(tmp_path / "model.tar.gz")


def test_an_archive_cannot_import_code(unpacked, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    config = json.loads((unpacked / "config.json").read_text())
    config["model"]["type"] = "stranger.Model"
    (unpacked / "config.json").write_text(json.dumps(config))
    with pytest.raises(ConfigurationError, match="--include-package stranger"):
        load_archive(unpacked)
    assert "stranger" not in sys.modules


def test_loading_leaves_the_caller_s_randomness_alone(unpacked):
    before = torch.get_rng_state()
    load_archive(unpacked)
    assert torch.get_rng_state().equal(before)
