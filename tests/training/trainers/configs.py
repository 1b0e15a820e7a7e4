"""Configs for the trainer variants."""

import json

from allentrain.common import Params
from tests import samples

LEVEL_RATE = {"trainer.optimizers.generator.learning_rate_scheduler": "constant"}
RULES = [
    {"task": "ner", "tag": "O", "implies": "kind", "allowed": ["name"]},
    {"task": "kind", "tag": "name", "implies": "ner", "allowed": ["B-PER"]},
]


def shipped(name, overrides=None):
    text = json.dumps(Params.from_file(samples.ROOT / f"training_config/{name}.jsonnet").params)
    params = Params(json.loads(text.replace("training_config/", f"{samples.ROOT}/training_config/")))
    return params.with_overrides({"trainer.cuda_device": -1, **(overrides or {})})


def semi_supervised(objective, data, folder):
    settings = {
        "trainer.type": "semi_supervised",
        "trainer.warmup_epochs": 1,
        "trainer.ramp_epochs": 1,
        "data_loader.batch_size": 10,
    }
    params = samples.config(data, "crf_tagger" if objective == "mean_teacher" else "basic_classifier", settings)
    if objective == "constraints":
        rows = [line.split("\t") for line in (data / "train.conll").read_text().splitlines()]
        lines = ["\t".join([*row, "word" if row[1] == "O" else "name"]) if row[0] else "" for row in rows]
        (path := folder / "columns.conll").write_text("\n".join(lines))
        backbone = {"text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 6}}}}
        params.params |= {
            "dataset_reader": {"type": "conll_columns", "tag_columns": {"ner": 1, "kind": 2}},
            "model": {"type": "multitask", "backbone": backbone, "heads": {"ner": "crf_tagger", "kind": "tagger"}},
            **dict.fromkeys(["train_data_path", "validation_data_path"], str(path)),
        }
    options = {"pseudo_labels": {"threshold": 0.5}, "mean_teacher": {}, "constraints": {"rules": RULES, "interval": 2}}[
        objective
    ]
    return params.with_overrides(
        {
            "unlabelled_data_path": params["train_data_path"],
            "trainer.objective": {"type": objective, **options},
            "trainer.moving_average": {"decay": 0.5},
            "model.backbone.dropout" if objective == "constraints" else "model.dropout": 0.2,
        }
    )
