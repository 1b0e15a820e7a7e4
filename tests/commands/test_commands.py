import json
import shutil
import subprocess
import sys

import pytest

from allentrain.commands import main
from allentrain.common.checks import DataError
from allentrain.nn import Initializer
from tests import samples
from tests.servers import serving


@pytest.fixture
def command(capsys):
    """Runs a command in this process, and gives its exit status, standard output and standard error."""

    def command(*arguments):
        status = 0
        try:
            main("allentrain", list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def config(data, tmp_path):
    samples.config(data).to_file(tmp_path / "config.json")
    return tmp_path / "config.json"


def test_the_real_program_trains_evaluates_and_predicts_with_only_results_on_standard_output(config, data, tmp_path):
    metrics = json.loads(samples.allentrain("train", config, "-s", tmp_path / "run").stdout)
    archive = tmp_path / "run/model.tar.gz"
    scores = json.loads(samples.allentrain("evaluate", archive, data / "dev.jsonl").stdout)
    assert scores == {name: metrics[f"best_validation_{name}"] for name in ("loss", "accuracy")}
    lines = (data / "dev.jsonl").read_text()
    predictions = samples.allentrain("predict", archive, "-", input=lines).stdout
    pairs = zip(predictions.splitlines(), lines.splitlines(), strict=True)
    right = [json.loads(ours)["label"] == json.loads(gold)["label"] for ours, gold in pairs]
    assert sum(right) / len(right) == scores["accuracy"]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["--version"]])
def test_help_imports_no_torch(arguments):
    result = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "allentrain", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "allentrain.commands" in imported
    assert not {"torch", "numpy"} & imported


def test_a_mistake_is_a_few_lines_with_status_2(command, config, tmp_path):
    status, out, error = command("train", config, "-s", tmp_path / "run", "-o", "{'trainer.num_epoch': 1}")
    assert (status, out) == (2, "")
    assert error.startswith(f"error: {config}: trainer.num_epoch is not a key of the gradient_descent Trainer.")
    assert len(error.splitlines()) == 2


def test_a_bad_input_line_gets_an_error_record_and_status_2(command, archives, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "we saw Oslo"}\nbroken\n{"sentence": "we saw Ada"}\n')
    status, out, error = command(
        "predict", archives["basic_classifier"], tmp_path / "in.jsonl", "--output-file", tmp_path / "out"
    )
    first, second, third = map(json.loads, out.splitlines())
    assert (first["label"], second["line"], third["label"], status) == ("LOC", 2, "PER", 2)
    assert "not valid JSON" in second["error"]
    assert "1 of 3 inputs" in error
    assert (tmp_path / "out").read_text() == out


def test_plain_text_is_one_input_a_line(command, archives, tmp_path):
    (tmp_path / "in.txt").write_text("\ufeffwe saw Oslo\r\n\r\n{curly} Ada")
    _, out, _ = command("predict", archives["crf_tagger"], tmp_path / "in.txt")
    assert [json.loads(line)["text"] for line in out.splitlines()] == ["we saw Oslo", "", "{curly} Ada"]


def test_an_input_is_never_overwritten(command, archives, tmp_path):
    path = tmp_path / "in.txt"
    path.write_text("Oslo\n")
    assert command("predict", archives["crf_tagger"], path, "--output-file", path)[0] == 2
    assert path.read_text() == "Oslo\n"


def test_evaluate_writes_a_prediction_for_each_instance_in_order(command, archives, data, tmp_path):
    command("evaluate", archives["crf_tagger"], data / "dev.conll", "--predictions-output-file", tmp_path / "out")
    words = [json.loads(line)["words"] for line in (tmp_path / "out").read_text().splitlines()]
    assert words == [json.loads(line)["text"].split() for line in (data / "dev.jsonl").read_text().splitlines()]


def test_a_built_vocabulary_is_the_one_that_training_would_make(command, config, archives, tmp_path):
    from allentrain.data import Vocabulary

    status, out, _ = command("build-vocab", config, tmp_path / "vocab.tar.gz")
    assert (status, json.loads(out)["labels"]) == (0, 2)
    assert Vocabulary.from_files(tmp_path / "vocab.tar.gz") == Vocabulary.from_files(archives["basic_classifier"])
    assert command("build-vocab", config, tmp_path / "vocab.tar.gz")[0] == 2


def test_count_instances(command, config):
    assert json.loads(command("count-instances", config)[1]) == {"train": 29, "validation": 11, "batches_per_epoch": 8}


def test_a_run_needs_no_standard_stream(config, tmp_path):
    closing = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh"]
    run = subprocess.run([*closing, sys.executable, "-m", "allentrain", "train", config, "-s", tmp_path / "run"])
    assert run.returncode == 0
    assert json.loads((tmp_path / "run/metrics.json").read_text())["epoch"] == 1


@pytest.mark.parametrize(
    ("arguments", "victim"),
    [
        ("train config.json -s run", "train.jsonl"),
        ("train config.json -s run", "config.json"),
        ("check config.json", "dev.jsonl"),
        ("count-instances config.json", "train.jsonl"),
        ("build-vocab config.json vocab.tar.gz", "train.jsonl"),
        ("find-lr config.json -s run", "train.jsonl"),
        ("sweep config.json space.json -s run", "space.json"),
        ("init train.jsonl", "train.jsonl"),
        ("fine-tune model.tar.gz train.jsonl -s run", "train.jsonl"),
        ("diff model.tar.gz model.tar.gz", "model.tar.gz"),
        ("compare runs", "runs/first/metrics.json"),
        ("report runs/first", "runs/first/metrics.json"),
        ("print-results . -m space.json", "space.json"),
    ],
)
def test_no_command_prints_onto_one_of_its_inputs(command, archives, tmp_path, monkeypatch, arguments, victim):
    monkeypatch.chdir(samples.write_corpora(tmp_path))
    samples.config(tmp_path).to_file("config.json")
    (tmp_path / "space.json").write_text('{"trainer.num_epochs": [1]}')
    shutil.copy(archives["basic_classifier"], tmp_path)
    shutil.copytree(archives["basic_classifier"].parent, tmp_path / "runs/first")
    before = (tmp_path / victim).read_bytes()
    with open(victim, "a") as appended, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", appended)
        status, _, error = command(*arguments.split())
    assert (status, (tmp_path / victim).read_bytes()) == (2, before)
    assert "Standard output" in error


def test_a_json_list_is_one_data_path(command, archives, data):
    files = json.dumps([str(data / "dev.jsonl"), str(data / "test.jsonl")])
    reader = "{dataset_reader: {type: 'sharded', base_reader: {type: 'text_classification_json', token_indexers: %s}}}"
    overrides = reader % "{tokens: 'single_id', characters: 'characters'}"
    status, out, _ = command("evaluate", archives["basic_classifier"], files, "-o", overrides)
    assert (status, sorted(json.loads(out))) == (0, ["accuracy", "loss"])


def test_diff_reads_an_archive_at_a_url(command, archives, tmp_path, monkeypatch):
    archive = archives["basic_classifier"]
    with serving(tmp_path / "cache", monkeypatch) as server:
        server.files = {"/model.tar.gz": archive.read_bytes()}
        assert command("diff", f"{server.url}/model.tar.gz", archive)[:2] == (0, command("diff", archive, archive)[1])


def test_the_pretrained_initializer_says_what_it_needs_of_an_archive(archives):
    with pytest.raises(DataError, match=r"give its weights\.safetensors"):
        Initializer.from_params({"type": "pretrained", "weights_file_path": str(archives["basic_classifier"])})


def test_one_prediction_loads_no_other_command_and_nothing_that_launches_or_downloads(archives, data):
    arguments = ["predict", str(archives["basic_classifier"]), str(data / "dev.jsonl")]
    code = f"import sys; from allentrain.commands import main; main(argv={arguments}); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    unused = "commands.evaluate commands.train distributed.launch common.files.downloads evaluation archives.packing"
    assert not {f"allentrain.{name}" for name in unused.split()} & set(run.stdout.splitlines()[-1].split())
