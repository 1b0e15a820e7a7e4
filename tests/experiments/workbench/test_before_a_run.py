import json
from pathlib import Path

import pytest
import torch
from jsonschema import Draft7Validator

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.experiments.catalogue import config_schema, describe
from allentrain.experiments.check import check_config
from allentrain.experiments.learning_rate import find_learning_rate
from allentrain.experiments.starter import write_starter_config
from allentrain.models import BasicClassifier, Model
from tests import samples

CONFIGS = sorted((samples.ROOT / "training_config").glob("*.jsonnet"))


@Model.register("with_a_spare_layer")
class WithASpareLayer(BasicClassifier):
    """Has a layer that it never uses."""

    def __init__(self, spare_size: int = 3, **kwargs):
        super().__init__(**kwargs)
        self.spare = torch.nn.Linear(spare_size, 1, bias=False)


def test_check_warns_of_overlap_and_of_idle_parameters(data, tmp_path):
    lines = (data / "train.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "dev.jsonl").write_text("".join(lines[:2]) + '{"text": "never seen Oslo", "label": "LOC"}\n')
    overrides = {"model.type": "with_a_spare_layer", "validation_data_path": str(tmp_path / "dev.jsonl")}
    result = check_config(samples.config(data, overrides=overrides))
    assert result["warnings"] == [
        "2 of the 3 validation inputs are also in the train data.",
        "These parameters get no gradient: spare.weight.",
    ]
    words = sum(len(json.loads(line)["text"].split()) for line in lines[:2]) + 3
    assert result["splits"]["validation"]["unknown_rate"]["tokens"] == 2 / words


@pytest.mark.parametrize("name", ["gan", "multitask", "reptile", "component_wise", "semi_supervised", "retrieval"])
def test_check_finds_gradients_everywhere_under_each_variant(name, monkeypatch):
    monkeypatch.chdir(samples.ROOT)
    result = check_config(Params.from_file(f"training_config/{name}.jsonnet"))
    assert result["first_loss"] > 0
    assert not any("gradient" in each for each in result["warnings"])


def test_find_lr_suggests_a_rate_that_trains(data, tmp_path):
    params = samples.config(
        data,
        overrides={
            "trainer.learning_rate_scheduler": "cosine_with_warmup",
            "trainer.learning_rate_scheduler.num_warmup_steps": 2,
        },
    )
    result = find_learning_rate(params, tmp_path, num_batches=60)
    assert result["learning_rates"][:: len(result["learning_rates"]) - 1] == pytest.approx([1e-5, 10])
    assert (tmp_path / "lr-losses.png").read_bytes().startswith(b"\x89PNG")
    overrides = {"trainer.optimizer.lr": result["suggested_lr"], "trainer.num_epochs": 8}
    assert samples.train(samples.config(data, overrides=overrides), tmp_path / "run")[1]["training_accuracy"] > 0.9
    with pytest.raises(ConfigurationError, match="--force"):
        find_learning_rate(params, tmp_path)
    assert len(find_learning_rate(params, tmp_path, stopping_factor=1.5, force=True)["losses"]) < 100


def test_describe_lists_kinds_names_and_keys_with_those_of_plugins():
    assert "with_a_spare_layer" in describe()
    assert "Has a layer that it never uses." in describe("model")
    rows = [line.split() for line in describe("Model", "with_a_spare_layer").splitlines()]
    assert ["spare_size", "integer", "=", "3"] in rows
    assert ["text_field_embedder", "text_field_embedder,", "required"] in [row[:3] for row in rows]
    assert "\nvocab " not in describe("model", "basic_classifier")
    assert "num_epochs" in describe("trainer", "gradient_descent")
    with pytest.raises(ConfigurationError, match="Did you mean crf_tagger"):
        describe("model", "crf_taggr")


def test_the_docs_reference_is_what_describe_writes():
    assert samples.allentrain("describe", "--markdown").stdout == (samples.ROOT / "docs/components.md").read_text()


@pytest.fixture(scope="module")
def validator():
    Draft7Validator.check_schema(schema := json.loads(json.dumps(config_schema(), allow_nan=False)))
    return Draft7Validator(schema)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_shipped_config_fits_the_schema(path, validator):
    validator.validate(Params.from_file(path).params)


@pytest.mark.parametrize(
    "mistake",
    [
        {"trainer.num_epoch": 1},
        {"trainer.optimizer.type": "adma"},
        {"trainer.optimizer.lr": "0.1"},
        {"model.text_field_embedder.token_embedders.tokens.embeding_dim": 1},
        {"modle": {}},
        {"model": {"type": "crf_tagger"}},
    ],
)
def test_a_misspelt_config_does_not(mistake, validator):
    assert not validator.is_valid(Params.from_file(samples.ROOT / "training_config/wnut17.jsonnet", mistake).params)


ROWS = [(n, f"we saw {name} today", kind) for n, (name, kind) in enumerate([("Oslo", "LOC"), ("Ada", "PER")] * 10)]
FILES = {
    "a.csv": (
        "My data\n\nid;Kind;What's said\n" + "".join(f"{n};{kind};{text}\n" for n, text, kind in ROWS),
        "basic_classifier",
    ),
    "b.tsv": ("text\tscore\n" + "".join(f"{text}\t{n},5\n" for n, text, _ in ROWS), "regressor"),
    "c.jsonl": (
        "".join(json.dumps({"id": n, "body": text, "y": n % 2}) + "\n" for n, text, _ in ROWS),
        "basic_classifier",
    ),
    "d.jsonl": (
        "".join(json.dumps({"body": text, "tags": [kind]}) + "\n" for _, text, kind in ROWS),
        "multi_label_classifier",
    ),
    "e.txt": ("".join(f"1\twe\tO\t-\n2\t{text[7:10]}\tI-{kind}\t-\n\n" for _, text, kind in ROWS), "crf_tagger"),
    "f.conll": ("we PRON\nsaw VERB\n\n" * 20, "crf_tagger"),
}


@pytest.mark.parametrize("name", FILES)
def test_init_writes_a_config_that_learns(name, command):
    Path(name).write_text(FILES[name][0])
    command("init", name)
    assert Params.from_file("config.jsonnet")["model"]["type"] == FILES[name][1]
    metrics = command("train", "config.jsonnet", "-s", "run")
    assert metrics.get("best_validation_accuracy", 1) == 1
    assert metrics["training_loss"] < json.loads(Path("run/metrics_epoch_0.json").read_text())["training_loss"]


def test_init_asks_when_it_cannot_tell_and_overwrites_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("text,colour,size\n" + "one two,red,big\nthree four,blue,small\n" * 6)
    paths = tmp_path / "a.csv", tmp_path / "config.jsonnet"
    with pytest.raises(DataError, match=r"'colour' or 'size'\. Choose with --label-column"):
        write_starter_config(*paths)
    write_starter_config(*paths, label_column="size")
    with pytest.raises(ConfigurationError, match="already exists"):
        write_starter_config(*paths, label_column="colour")
