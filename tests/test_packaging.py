"""The package works as users install it. Its dependencies are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests import samples


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_an_installed_copy_trains_and_predicts_outside_the_checkout(data, tmp_path, requirement):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(samples.ROOT / "allentrain", source / "allentrain", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(samples.ROOT / name, source)
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    run(sys.executable, "-m", "pip", "install", *flags, requirement(source))

    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(target)}}
    assert run(sys.executable, "-c", "import allentrain; print(allentrain.__file__)", **outside).startswith(str(target))
    assert {path.relative_to(target) for path in target.glob("allentrain/**/*.py")} == {
        path.relative_to(source) for path in source.glob("allentrain/**/*.py")
    }
    samples.config(data).to_file(tmp_path / "config.json")
    run(target / "bin/allentrain", "train", "config.json", "-s", "run", **outside)
    prediction = run(target / "bin/allentrain", "predict", "run", "-", input="Oslo\n", **outside)
    assert json.loads(prediction)["label"] in samples.NAMES
