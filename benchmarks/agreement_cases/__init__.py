"""The cases of agreement.py. They also run on AllenNLP's Python 3.9."""

import math

import torch

from . import data, helpers, metrics, models, modules  # noqa: F401
from .harness import CASES, Names, plain, reseed

# Cases whose names start so are meant to differ. docs/allennlp.md has the reasons.
DELIBERATE = (
    'Attention linear combination="x,y,x*y',
    "Model biaffine_parser arc_loss",
    "Model crf_tagger ignore_loss_on_o_tags",
    "Model crf_tagger lannoy",
    "Seq2SeqEncoder gated-cnn-encoder input_dim=2 layers=[[[2, 3], [2, 2]]]",
    "Seq2VecEncoder augmented_lstm",
    "crf Lannoy",
)


def run_all(package):
    names, results = Names(package), {}
    for name, case in CASES.items():
        reseed(name)
        try:
            with torch.no_grad():
                results[name] = plain(case(names))
        except Exception as error:
            results[name] = {"error": f"{package}: {error!r:.300}"}
    return results


def difference(ours, theirs, place=""):
    """The first one, in words. Ours may have more keys."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and theirs.keys() <= ours.keys():
        return next(filter(None, (difference(ours[key], theirs[key], f"{place}.{key}") for key in theirs)), None)
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return difference(dict(enumerate(ours)), dict(enumerate(theirs)), place)
    are_numbers = isinstance(ours, (int, float)) and isinstance(theirs, (int, float))
    if math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=1e-5) if are_numbers else ours == theirs:
        return None
    return f"at {place or 'the top'}, ours is {ours!r:.400} and AllenNLP's is {theirs!r:.400}"
