"""The cases of benchmarks/agreement.py, against the results that it recorded from AllenNLP 2.10.1."""

import json
from pathlib import Path

from benchmarks.agreement_cases import DELIBERATE, difference, run_all


def test_only_the_deliberate_cases_differ_from_allennlp():
    theirs, ours = json.loads(Path(__file__).with_name("allennlp_results.json").read_text()), run_all("allentrain")
    assert ours.keys() == theirs.keys()
    assert [name for name, result in ours.items() if isinstance(result, dict) and "error" in result] == []
    differing = [name for name in theirs if difference(ours[name], theirs[name])]
    assert differing == [name for name in theirs if name.startswith(DELIBERATE)]
