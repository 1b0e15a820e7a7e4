import csv
import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import precision_recall_fscore_support

from allentrain.experiments.report import write_report
from allentrain.predictors import Predictor
from tests import samples

HOSTILE = ["<script>document.title='run'</script>", "$x$ $\\oops$", "=1+1"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


def opened(browser, path):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: requests.append(message.text))  # A request that the page's policy blocked.
    page.goto(path.resolve().as_uri())
    assert requests == [path.resolve().as_uri()]
    return page


def cells(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"#{table} tr").all()[1:]]


def test_a_classifier_s_page_has_the_right_numbers_and_users_text_stays_text(browser, data, tmp_path, command):
    rows = [{"text": f"w{(n + (n % 5 == 0)) % 3} {HOSTILE[0]}", "label": HOSTILE[n % 3]} for n in range(45)]
    Path("data.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    overrides = {
        "train_data_path": "data.jsonl",
        "validation_data_path": "data.jsonl",
        "dataset_reader.tokenizer": "whitespace",
    }
    overrides |= {
        "trainer.num_epochs": 6,
        "trainer.validation_metric": "-$\\oops$_loss",
        "validation_sets": {"$\\oops$": "data.jsonl"},
    }
    for name in HOSTILE[1:]:
        samples.train(samples.config(data, overrides=overrides | {"batch_weight_key": name}), Path(name))
    page = opened(browser, write_report(HOSTILE[1:]))
    assert page.title() == HOSTILE[1]
    assert page.locator("script").count() == 0
    assert page.locator(".charts text", has_text="$\\oops$_loss").count() == 1
    assert page.locator(".charts [id=best]").count() == 2 * 2
    assert set(HOSTILE[1:]) < set(page.locator("#confusion text").all_text_contents())

    gold, predicted = (
        [each["label"] for each in rows],
        [each["label"] for each in Predictor.from_path(HOSTILE[1]).predict_batch_json(rows)],
    )
    expected = zip(HOSTILE, *precision_recall_fscore_support(gold, predicted, labels=HOSTILE), strict=True)
    assert sorted(cells(page, "labels")) == sorted(
        [name, *(f"{each:.3f}" for each in scores), "", str(count)] for name, *scores, count in expected
    )
    mistakes = cells(page, "mistakes")
    wrong = [
        [row["text"], row["label"], label] for row, label in zip(rows, predicted, strict=True) if label != row["label"]
    ]
    assert sorted(each[1:] for each in mistakes) == sorted(wrong) != []
    assert [each[0] for each in mistakes] == sorted((each[0] for each in mistakes), reverse=True)

    table = list(csv.reader(command("compare", *HOSTILE[1:], "--format", "csv").splitlines()))
    assert {(row[0], row[-1]) for row in table[1:]} == {(HOSTILE[1], HOSTILE[1]), ("'=1+1", "'=1+1")}


def test_a_tagger_in_progress_shows_its_entities(browser, data, tmp_path):
    samples.train(samples.config(data, "crf_tagger", {"trainer.num_epochs": 3}), run := tmp_path / "run")
    for name in ("metrics.json", "model.tar.gz"):
        (run / name).unlink()
    with (run / "log/steps.jsonl").open("a") as log:
        log.write('{"kind": "st')
    (tmp_path / "odd.conll").write_text("we\tB-PER\nsaw\tI-PER\n<b>\tO\n")
    page = opened(browser, write_report([run], data_path=tmp_path / "odd.conll"))
    assert "(unfinished)" in page.locator("#runs").inner_text()
    assert page.locator("#mistakes mark").first.inner_text() == "we saw PER"
    assert cells(page, "mistakes")[0][1] == "we saw PER <b>"


def test_a_run_with_no_checkpoint_yet_gets_a_page_that_says_so(data, tmp_path):
    samples.train_model(samples.config(data, overrides={"trainer.checkpointer": None}), tmp_path)
    (tmp_path / "metrics.json").unlink()
    assert "no checkpoint yet" in write_report([tmp_path]).read_text()
