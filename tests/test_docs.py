"""The manual's examples run, and its links lead somewhere."""

import json
import re

import pytest

from allentrain.experiments import train_model_from_file
from tests import samples

PAGES = [samples.ROOT / "README.md", *sorted(samples.ROOT.glob("docs/*.md"))]


def blocks(language, start=""):
    pattern = rf"```{language}\n({start}.*?)```"
    return [
        pytest.param(each, id=page.stem) for page in PAGES for each in re.findall(pattern, page.read_text(), re.DOTALL)
    ]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "training_config").symlink_to(samples.ROOT / "training_config")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("example", blocks("python"))
def test_python_examples_run(example, checkout):
    exec(example, {"__name__": __name__})


@pytest.mark.parametrize("example", blocks("jsonnet", r"\{\n  dataset_reader"))
def test_whole_configs_train(example, checkout):
    (checkout / "config.jsonnet").write_text(example)
    train_model_from_file("config.jsonnet", "run")
    assert json.loads((checkout / "run/metrics.json").read_text())["step"] > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]
