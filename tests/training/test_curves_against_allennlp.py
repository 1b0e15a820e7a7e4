"""The reference is what `scripts/compare_schedules.py --save` recorded of AllenNLP 2.10.1."""

import ast
import json
from pathlib import Path

import pytest

from allentrain.common.config.signatures import constructor_keys
from allentrain.training.learning_rate_schedulers import LearningRateScheduler
from allentrain.training.momentum_schedulers import MomentumScheduler
from allentrain.training.moving_average import MovingAverage
from allentrain.training.optimizers import Optimizer
from scripts.compare_schedules import CASES, KNOWN_DIFFERENCES, TOLERANCE, largest_gap, run_case

ALLENNLP = json.loads(Path(__file__).with_name("allennlp_curves.json").read_text())
BASES = {base.__name__: base for base in (Optimizer, LearningRateScheduler, MomentumScheduler, MovingAverage)}


@pytest.mark.parametrize("name", [name for name in CASES if name not in KNOWN_DIFFERENCES])
def test_rates_momenta_and_weights_match_allennlp(name):
    assert largest_gap(run_case("allentrain", CASES[name]), ALLENNLP[name]) < TOLERANCE


@pytest.mark.parametrize("name", ["dense_sparse_adam", "huggingface_adamw"])
def test_adams_that_place_eps_differently_stay_close(name):
    assert largest_gap(run_case("allentrain", CASES[name]), ALLENNLP[name]) < 1e-5


@pytest.mark.parametrize("name", ["reduce_on_plateau, min", "reduce_on_plateau, below 0"])
def test_plateau_of_a_falling_error_matches_allennlp_on_the_rising_score(name):
    assert largest_gap(run_case("allentrain", CASES[name]), ALLENNLP["reduce_on_plateau"]) < TOLERANCE


def test_allennlp_names_parameters_and_defaults_hold(shared):
    lines = (shared / "allennlp" / "registered_names.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if line.split("\t")[0] in BASES]
    assert len(rows) == 29
    for base, name, _, signature in rows:
        wanted = ast.parse(f"f({signature})", mode="eval").body
        keys = constructor_keys(BASES[base].by_name(name))
        order = [each.id for each in wanted.args] + [each.arg for each in wanted.keywords]
        assert list(keys)[: len(order)] == order, name
        for keyword in wanted.keywords:
            assert keys[keyword.arg].parameter.default == ast.literal_eval(keyword.value), (name, keyword.arg)
