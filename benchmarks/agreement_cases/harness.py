"""Gives both packages the same inputs and weights, whatever their versions of torch."""

import importlib
import json
import sys
import zlib

import numpy as np
import torch

CASES = {}
_random = np.random.RandomState(0)
LENGTHS = [4, 2, 3]


class Names:
    """Each package's classes and functions, as attributes."""

    def __init__(self, package):
        self.package = package
        if package == "allennlp":
            for name in ("commands", "training.util", "nn.chu_liu_edmonds", "modules.span_extractors"):
                importlib.import_module(f"allennlp.{name}")
            for name in ("tagging", "pair_classification", "structured_prediction", "generation", "classification"):
                importlib.import_module(f"allennlp_models.{name}")

    def __getattr__(self, name):
        if self.package == "allentrain":
            return importlib.import_module("allentrain.migration.names").find(name)
        modules = (each for path, each in list(sys.modules.items()) if path.startswith("allennlp"))
        found = (vars(each).get(name) for each in modules)
        return next(each for each in found if getattr(each, "__module__", "").startswith("allennlp"))

    def build(self, base, config, **extras):
        """With weights that follow from their names, so the names must agree too."""
        made = getattr(self, base).from_params(self.Params(json.loads(json.dumps(config))), **extras)
        return with_weights(made) if isinstance(made, torch.nn.Module) else made

    def vocabulary(self, **namespaces):
        return self.Vocabulary(tokens_to_add={name: list(tokens) for name, tokens in namespaces.items()})


def with_weights(module):
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-0.8, 0.8, parameter.shape)
            parameter.data.copy_(torch.from_numpy(values))
    return module.eval()


def reseed(name):
    _random.seed(zlib.crc32(name.encode()))


def floats(*shape):
    return torch.from_numpy(_random.standard_normal(shape)).float()


def ints(high, *shape, low=0):
    return torch.from_numpy(_random.randint(low, high, shape))


def mask(lengths=LENGTHS):
    return torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)


def text(size=8):
    return {"tokens": {"tokens": ints(size, 3, 4, low=2) * mask()}}


def cases(prefix, **functions):
    CASES.update({f"{prefix} {name}": function for name, function in functions.items()})


def title(config):
    return " ".join(str(value) if key == "type" else f"{key}={json.dumps(value):.30}" for key, value in config.items())


def plain(value):
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(plain, value))
    if isinstance(value, float):
        return float(f"{value:.7g}") if value == value else "nan"
    return value if value is None or isinstance(value, (int, str)) else str(value)
