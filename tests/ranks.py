"""Runs a test's function on several processes. They are forked from one server, so only the first call is slow."""

import json
from functools import partial

import pytest
import torch

from allentrain.distributed import Processes, run_on_processes
from allentrain.experiments import train_model
from allentrain.testing.resume import repeatable_metrics


def on_ranks(size, function, *arguments, **named):
    """Each rank's result of a module-level function, in rank order. The first error of any is raised here."""
    return run_on_processes(partial(function, *arguments, **named), size, Processes([-1] * size, timeout_seconds=120))


def trained(params, run, **options):
    """Trains a config, on this process or as one rank of several. Gives its best weights and its metrics."""
    model = train_model(params, run, **options)
    return dict(model.state_dict()), repeatable_metrics(json.loads((run / "metrics.json").read_text()))


def assert_close(actual, expected, tolerance=1e-5):
    """Compares two results of `trained`."""
    torch.testing.assert_close(actual[0], expected[0], rtol=0, atol=tolerance)
    assert actual[1] == pytest.approx(expected[1], rel=tolerance, abs=tolerance)
