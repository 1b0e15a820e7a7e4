import json
import os
import re
from itertools import product
from pathlib import Path

from tests import samples

PLUGINS = Path(__file__).with_name("plugin")


def test_a_task_in_one_folder_works_in_every_command(tmp_path):
    def run(*arguments, **options):
        environment = {"PYTHONPATH": os.pathsep.join([str(PLUGINS), str(samples.ROOT)])}
        done = samples.allentrain(*arguments, "--include-package", "spelling", cwd=tmp_path, env=environment, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    words = ["".join(letters) for letters in product("bdmt", "aeiou", "lnr")]
    lines = [f"{word}/{word}x => {word}" if row % 2 else f"{word}x/{word} => {word}" for row, word in enumerate(words)]
    (tmp_path / "words.txt").write_text("\n".join(lines))
    (tmp_path / "test.txt").write_text("bal/balx => bal\ntunx/tun => tunx\n")

    run("init", "words.txt")
    assert json.loads(run("train", "config.jsonnet", "-s", "run"))["best_validation_accuracy"] == 1

    # The reader would refuse this answer, so the predictor must not pass it on.
    given = json.dumps({"text": "marx/mar", "right": "neither"})
    assert json.loads(run("predict", "run", "-", input=given))["spelling"] == "mar"

    run("evaluate", "run", "test.txt", "--predictions-output-file", "lines")
    examples = list(map(json.loads, (tmp_path / "lines").read_text().splitlines()))
    assert [(line["gold"], line["choice"]) for line in examples] == [("first", "first"), ("first", "second")]

    run("report", "run", "--data", "test.txt")
    mistakes = (tmp_path / "run/report.html").read_text().partition('id="mistakes"')[2]
    assert re.findall(r"<td>([a-z][a-z ]*[a-z])", mistakes) == ["t u n x or t u n", "first", "second"]
