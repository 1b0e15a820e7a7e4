"""What the tasks of variants.py share."""

import json
from pathlib import Path

from allentrain.common import Params
from allentrain.experiments import train_model

QUIET = {"checkpointer": None, "enable_default_callbacks": False}
TRAINER = {"moving_average": {"decay": 0.99}, **QUIET}


def buckets(batch_size, **keys):
    return {"batch_sampler": {"type": "bucket", "batch_size": batch_size, "padding_noise": 0.3}, **keys}


def semi_supervised(objective, **keys):
    return {
        f"trainer.{key}": value for key, value in {"type": "semi_supervised", "objective": objective, **keys}.items()
    }


class Task:
    """`methods` are overrides of `config`."""

    unlabelled_loader = None

    def scores(self, metrics, run, path):
        return {name: 100 * metrics[f"test_{name}"] for name in self.reported}

    def train(self, params, run):
        train_model(params, run)
        return json.loads((run / "metrics.json").read_text())


def shipped(name):
    params = Params.from_file(Path(__file__).parents[2] / f"training_config/{name}.jsonnet").params
    return params | {"trainer": params["trainer"] | QUIET}
