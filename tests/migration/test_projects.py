"""Projects in AllenNLP's style run after `migrate`.

They also run as they are, if ALLENNLP names a folder in which AllenNLP and `overrides==3.1.0` are installed.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from allentrain.migration import plan_migration
from tests import samples

ALLENNLP = os.environ.get("ALLENNLP")
needs_allennlp = pytest.mark.skipif(not ALLENNLP, reason="ALLENNLP is not set")
on_both = pytest.mark.parametrize("package", ["allentrain", pytest.param("allennlp", marks=needs_allennlp)])


class Project:
    def __init__(self, name, folder, package):
        self.folder = shutil.copytree(Path(__file__).parent / "projects" / name, folder / name)
        samples.write_corpora(self.folder)
        self.package, self.python = package, f"{ALLENNLP}/bin/python"
        if package == "allentrain":
            self.migrate()

    def migrate(self):
        migration = plan_migration(self.folder)
        migration.apply()
        assert migration.changes
        assert migration.findings == []
        assert plan_migration(self.folder).changes == []
        self.package, self.python = "allentrain", sys.executable

    def run(self, *arguments):
        arguments = arguments if arguments[0].endswith(".py") else ("-m", self.package, *arguments)
        result = subprocess.run([self.python, *arguments], cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[-1500:]

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def predictions(self):
        self.run("predict", "run/model.tar.gz", "dev.jsonl", "--predictor", "topics", "--output-file", "out.jsonl")
        return list(map(json.loads, (self.folder / "out.jsonl").read_text().splitlines()))


@on_both
def test_a_plugin_with_a_reader_a_model_and_a_predictor(package, tmp_path):
    project = Project("topics", tmp_path, package)
    project.run("train", "config.jsonnet", "-s", "run")
    labels = [json.loads(line)["label"] for line in (project.folder / "dev.jsonl").read_text().splitlines()]
    predictions = project.predictions()
    assert [each["topic"] for each in predictions] == labels
    if package == "allennlp":  # Its archive of the user's own model then works here.
        project.migrate()
        for ours, theirs in zip(project.predictions(), predictions, strict=True):
            assert ours["logits"] == pytest.approx(theirs["logits"], abs=1e-4)


@on_both
def test_a_plugin_with_its_own_field_metric_callback_and_trainer(package, tmp_path):
    project = Project("counts", tmp_path, package)
    project.run("train", "config.jsonnet", "-s", "run", "--include-package", "counts")
    metrics = project.read("run/metrics.json")
    assert (metrics["training_seen"], metrics["validation_seen"]) == (29, 11)
    assert metrics["training_loss"] < 2 < 100 < metrics["validation_loss"]
    assert project.read("run/batches.txt") == 40


@on_both
def test_a_plain_script(package, tmp_path):
    project = Project("script", tmp_path, package)
    project.run("train.py")
    result = project.read("result.json")
    assert result["best"] == result["accuracy"] > 0.9
    assert (result["label"], result["has_weights"]) == ("LOC", True)
