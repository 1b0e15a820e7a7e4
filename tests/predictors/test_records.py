"""Each record gets one line, which is its own."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from threading import Thread

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from allentrain.commands import main
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DatasetReader, Instance, Token, Vocabulary
from allentrain.data.dataset_readers.unlabelled import UnlabelledReader
from allentrain.data.fields import MetadataField, TensorField, TextField
from allentrain.data.tokenizers import PretrainedTransformerTokenizer
from allentrain.experiments import reader_for
from allentrain.models import Model, load_archive
from allentrain.predictors import Predictor, predict_file
from tests import samples
from tests.tasks.test_models import config, files  # noqa: F401

Words = list[str]


class Echo(Model):
    """Gives back the words of each text field."""

    def __init__(self):
        super().__init__(Vocabulary())

    def forward_on_instances(self, instances):
        return [
            {name: field.human_readable_repr() for name, field in instance.items() if isinstance(field, TextField)}
            for instance in instances
        ]


def echo(reader, predictor="text_classifier"):
    return Predictor.from_params({"type": predictor}, model=Echo(), dataset_reader=DatasetReader.from_params(reader))


@pytest.fixture
def predict(capsys, tmp_path):
    def run(archive, content, *flags, name="in"):
        (tmp_path / name).write_text(content)
        capsys.readouterr()
        status = 0
        try:
            main(argv=["predict", str(archive), str(tmp_path / name), *flags])
        except SystemExit as stop:
            status = stop.code
        return status, list(map(json.loads, capsys.readouterr().out.splitlines()))

    return run


JSON, SEPARATOR = {"type": "text_classification_json"}, "@@SEPARATOR@@"


@pytest.mark.parametrize("predictor", ["text_classifier", "default"])
@pytest.mark.parametrize(
    ("reader", "inputs", "expected"),
    [
        (JSON | {"text_key": "title"}, {"text": "no", "title": "a"}, ["a"]),
        ({"type": "csv", "text_column": "The Title"}, {"text": "no", "the_title": "a"}, ["a"]),
        (JSON, {"text": "a", "second_text": "no"}, ["a"]),
        ({"type": "sharded", "base_reader": JSON}, {"text": "a", "second_text": "no"}, ["a"]),
        (
            JSON | {"text_key": "title", "second_text_key": "text"},
            {"title": "a", "text": "b", "second_text": "no"},
            ["a", SEPARATOR, "b"],
        ),
        (
            {"type": "snli", "combine_input_fields": True},
            {"sentence1": "a", "sentence2": "b", "premise": "no", "hypothesis": "no"},
            ["a", SEPARATOR, "b"],
        ),
        ("conll2003", {"tokens": ["a"], "text": "no", "ner_tags": [3, 4]}, ["a"]),
    ],
)
def test_the_key_that_was_trained_on_wins(predictor, reader, inputs, expected):
    assert echo(reader, predictor).predict_json(inputs) == {"tokens": expected}


def test_text_serves_for_a_missing_key_unless_it_is_the_other_of_a_pair():
    assert echo(JSON | {"text_key": "title"}).predict_json({"text": "a"}) == {"tokens": ["a"]}
    with pytest.raises(DataError, match="no 'title' key"):
        echo(JSON | {"text_key": "title", "second_text_key": "text"}).predict_json({"text": "b"})


def test_retrieval_reads_each_side_from_its_own_key():
    keys = {"type": "retrieval_json", "query_key": "question", "candidate_key": "text"}

    class Lengths(Echo):
        def forward_on_instances(self, instances):
            return [{f"{name}_vector": [len(field)] for name, field in instance.items()} for instance in instances]

    predictor = Predictor.by_name("retrieval")(Lengths(), DatasetReader.from_params(keys))
    assert predictor.predict_json({"id": 1, "query": "no", "question": "a b"}) == {"id": 1, "query_vector": [2]}
    assert predictor.predict_json({"text": "a b c"}) == {"candidate_vector": [3]}
    assert predictor.predict("a") == {"query_vector": [1]}


def test_blank_lines_and_bad_lines_keep_their_places_and_ids(predict, archives):
    big = 2**70
    lines = [{"id": 0, "text": "Oslo"}, None, {"id": big, "text": "Ada \ud83d"}, None]
    content = "".join(json.dumps(line) + "\n" if line else " \n" for line in lines)
    status, results = predict(archives["crf_tagger"], content)
    assert status == 0
    assert [(line.get("id"), line["text"]) for line in results] == [
        (0, "Oslo"),
        (None, ""),
        (big, "Ada \ufffd"),
        (None, ""),
    ]
    status, results = predict(archives["crf_tagger"], '{"id": "x", "text": 5}\n')
    assert (status, results) == (2, [{"id": "x", "error": "'text' must be a string, not 5.", "line": 1}])


def pair(number, first, label="-"):
    return json.dumps({"id": number, "sentence1": first, "sentence2": "z", "gold_label": label}) + "\n"


@pytest.mark.parametrize(
    ("reader", "content", "expected"),
    [
        ("csv", 'text\na\n""\n\nb\n', [(None, "a"), (None, ""), (None, ""), (None, "b")]),
        ("csv", "ID,text\n07,a\n,\n8,\n9,b,c\n10,b\n", [("07", "a"), (None, ""), ("8", ""), ("9", "!"), ("10", "b")]),
        (JSON, '{"id": 1, "text": "a"}\n\n{"id": 2}\n', [(1, "a"), (None, ""), (2, "!")]),
        (JSON | {"max_instances": 1}, '{"text": "a"}\n\n{"text": "b"}', [(None, "a"), (None, ""), (None, "b")]),
        ("snli", "\n" + pair(1, "a") + pair(2, 5), [(None, ""), (1, "a"), (2, "!")]),
        ("snli", "id\tsentence1\tsentence2\n1\ta\tz\n\t\t\n", [("1", "a"), (None, "")]),
        ("retrieval_csv", "id,query,candidate\n1,,\n2,a,z\n", [("1", ""), ("2", "a")]),
        ({"type": "sst_tokens", "use_subtrees": True}, "\n(2 (2 a) (2 z))\n", [(None, ""), (None, "a")]),
        ("sequence_tagging", "a###O\n\nb###O\n", [(None, "a"), (None, ""), (None, "b")]),
        (
            {"type": "seq2seq", "source_add_start_token": False, "source_add_end_token": False},
            "\na\tz\n",
            [(None, ""), (None, "a")],
        ),
    ],
)
def test_each_record_of_a_training_format_gets_one_result(reader, content, expected, tmp_path):
    predictor = echo(reader)
    (tmp_path / "in").write_text(content)

    def summary(result):
        if isinstance(result, DataError):
            return result.id, "!"
        texts = [value for value in result.values() if isinstance(value, list)]
        return result.get("id"), texts[0][0] if texts and texts[0] else ""

    assert list(map(summary, predict_file(predictor, tmp_path / "in", reader=predictor._dataset_reader))) == expected


def test_parquet_rows_keep_their_ids(tmp_path):
    pq.write_table(pa.table({"id": [5, 6], "text": [None, "a"]}), tmp_path / "in")
    predictor = echo("parquet")
    results = predict_file(predictor, tmp_path / "in", reader=predictor._dataset_reader)
    assert list(results) == [{"id": 5, "tokens": []}, {"id": 6, "tokens": ["a"]}]


def test_blank_lines_are_no_examples_and_do_not_move_what_is_held_out(data, tmp_path):
    spaced = tmp_path / "spaced.jsonl"
    spaced.write_text((data / "train.jsonl").read_text().replace("\n", "\n\n"))
    settings = {"train_data_path": str(spaced), "validation_data_path": None, "validation_split": 0.3}
    samples.train(samples.config(data, overrides=settings | {"trainer.num_epochs": 1}), tmp_path / "run")
    archive = load_archive(tmp_path / "run")
    reader = reader_for(archive, held_out=True)
    assert [one.line for one in reader.read_for_prediction(spaced)] == [one.line for one in reader.read(spaced)]
    assert len(list(UnlabelledReader(archive.dataset_reader).read(spaced))) == samples.SIZES["train"]


@pytest.mark.parametrize("task", ["parser", "seq2seq", "t5", "lm", "gpt2", "qa", "multi_label", "regression"])
def test_every_kind_of_model_answers_every_record(config, predict, task, tmp_path):  # noqa: F811
    samples.train(config(task, {"trainer": "no_op"}), tmp_path / "run")
    keys = ["question", "context"] if task == "qa" else ["text"]
    full, empty = ({"id": number} | dict.fromkeys(keys, text) for number, text in ((2**70, "we saw"), (2, "")))
    status, results = predict(tmp_path / "run", f"{json.dumps(full)}\n\n{json.dumps(empty)}\n")
    assert (status, [line.get("id") for line in results]) == (0, [2**70, None, 2])
    assert "blank" not in results[0]
    assert not {"logits", "mask", "token_ids", "probs"} & results[0].keys()


def given_to(method, inputs):
    """What the default predictor passes to a reader with this `text_to_instance`."""
    reader = type("Reader", (DatasetReader,), {"text_to_instance": method})()
    return Predictor(Echo(), reader)._json_to_instance(inputs)["given"].metadata


def keep(value):
    return Instance({"given": MetadataField(value)})


def test_the_default_predictor_goes_by_types_and_not_by_names():
    def unannotated(self, tokens):
        return keep(tokens)

    def by_alias(self, words: "Words"):
        return keep(words)

    def text(self, tokens: str):
        return keep(tokens)

    def tokens(self, first: "list[Token] | None", second: list[Token]):
        return keep([first, second])

    assert given_to(unannotated, {"tokens": ["a"]}) == ["a"]
    assert given_to(by_alias, {"words": ["a b"]}) == ["a b"]
    assert given_to(by_alias, {"text": "a b"}) == ["a", "b"]
    assert given_to(text, {"tokens": "a b"}) == "a b"
    assert given_to(tokens, {"text": "a", "second": ["b"]}) == [[Token("a", 0, 1)], [Token("b")]]


def test_a_text_is_not_taken_for_a_list_of_its_characters():
    def unannotated(self, items):
        return Instance({"given": TextField([Token(item) for item in items])})

    with pytest.raises(ConfigurationError, match="Annotate"):
        given_to(unannotated, {"text": "a b"})


class Numbers(DatasetReader):
    def text_to_instance(self, value: float):
        if value < 0:
            raise ValueError("it is negative")
        return Instance({"x": TensorField(torch.tensor([value]))})


class Failing(Model):
    def __init__(self, error=None):
        super().__init__(Vocabulary())
        self.error = error

    def forward(self, x):
        if self.error and (x == 2).any():
            raise self.error
        return {"x": x[:, 0]}


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), MemoryError(), KeyError("value"), ValueError(), ConfigurationError("")]
)
def test_a_fault_of_the_model_stops_the_run(error, tmp_path):
    (tmp_path / "in").write_text('{"value": 1}\n{"value": 2}\n')
    with pytest.raises(type(error)):
        list(predict_file(Predictor(Failing(error), Numbers()), tmp_path / "in"))


def test_a_value_that_a_plugin_refuses_or_misses_is_a_bad_line(tmp_path):
    class Own(Predictor):
        def predict_json(self, inputs):
            return super().predict_json({"value": inputs["number"]})

    (tmp_path / "in").write_text('{"number": 1, "id": 0}\n{"number": -1}\n{"number": "one"}\n{"other": 1}\n\n')
    good, *bad, blank = predict_file(Own(Failing(), Numbers()), tmp_path / "in")
    assert (good, [error.line for error in bad], blank) == ({"id": 0, "x": 1}, [2, 3, 4], {"blank": True})


def start(*arguments):
    command = [sys.executable, "-m", "allentrain", "predict", *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def test_a_line_on_a_pipe_is_answered_at_once_and_a_closed_pipe_leaves_the_file_whole(archives, tmp_path):
    with start(archives["basic_classifier"], "-", "--output-file", tmp_path / "out") as process:
        try:
            for text, label in (("we saw Oslo", "LOC"), ("we saw Ada", "PER")):
                process.stdin.write(text.encode() + b"\n")
                process.stdin.flush()
                answer = Queue()
                Thread(target=lambda into: into.put(process.stdout.readline()), args=[answer], daemon=True).start()
                assert json.loads(answer.get(timeout=90))["label"] == label
            process.stdout.close()
            process.stdin.write(b"Oslo\n" * 3000)
            process.stdin.close()
            assert process.wait(90) == 0
        finally:
            process.kill()
    assert len(Path(tmp_path / "out").read_text().splitlines()) == 3002


def test_a_fast_pipe_is_still_predicted_in_batches(monkeypatch):
    sizes = []

    class Counting(Echo):
        def forward_on_instances(self, instances):
            sizes.append(len(instances))
            return super().forward_on_instances(instances)

    source, sink = os.pipe()
    os.write(sink, b"a\n" * 640)
    os.close(sink)
    with open(source) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert len(list(predict_file(Predictor(Counting(), DatasetReader.from_params(JSON)), "-"))) == 640
    assert max(sizes) == 64


def test_threads_that_share_a_predictor_draw_what_one_thread_draws(config, tmp_path):  # noqa: F811
    samples.train(config("lm", {"trainer": "no_op"}), tmp_path)
    predictor = Predictor.from_path(tmp_path)
    texts = ["we", "saw", "the", "near"] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predictor.predict, texts)) == list(map(predictor.predict, texts))


def test_threads_do_not_cut_texts_to_each_others_lengths(tiny):
    tokenizers = [PretrainedTransformerTokenizer(tiny("bert"), max_length=length) for length in (8, None)] * 200

    def lengths(tokenizer):
        return {len(encoding.ids) for encoding in tokenizer.encode(["we saw " * 20] * 8)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lengths, tokenizers)) == [{8}, {42}] * 200


def test_the_text_is_read_under_the_training_key_and_else_under_the_validation_one(archives):
    overrides = {"dataset_reader.text_key": "body", "validation_dataset_reader": JSON | {"text_key": "other"}}
    archive = load_archive(archives["basic_classifier"], overrides=overrides)._replace(model=Echo())
    predictor = Predictor.from_archive(archive)
    for inputs in ({"body": "a", "other": "b", "text": "c"}, {"other": "a", "text": "c"}, {"text": "a"}):
        assert predictor.predict_json(inputs) == {"tokens": ["a"]}
    with pytest.raises(DataError, match="'body'"):
        predictor.predict_json({"title": "a"})


class Titled(DatasetReader):
    def _read(self, file_path):
        for line in Path(file_path).read_text().splitlines():
            yield self.text_to_instance(json.loads(line)["title"])

    def text_to_instance(self, title: str, text: str = ""):
        return Instance({"tokens": TextField([Token(title), Token(text)], {})})


def test_one_key_never_fills_two_arguments():
    predictor = Predictor(Echo(), Titled())
    assert predictor.predict_json({"title": "a", "text": "b"}) == {"tokens": ["a", "b"]}
    with pytest.raises(DataError, match="'title'"):
        predictor.predict_json({"text": "b"})


@pytest.mark.parametrize("bad", ["not JSON", "{}"])
def test_what_a_users_own_read_refuses_is_an_error_record(tmp_path, bad):
    (tmp_path / "in").write_text(f'{{"title": "a"}}\n{bad}\n{{"title": "b"}}\n')
    good, error = predict_file(Predictor(Echo(), Titled()), tmp_path / "in", reader=Titled())
    assert good == {"tokens": ["a", ""]}
    assert "Titled stopped with" in str(error)


@pytest.mark.parametrize("by_name", [False, True])
def test_a_reader_reads_standard_input_and_pipes(monkeypatch, by_name):
    reading, writing = os.pipe()
    os.write(writing, b"id,text\n7,a b\n8,c,d,e\n")
    os.close(writing)
    predictor = echo({"type": "csv"})
    path = f"/dev/fd/{reading}" if by_name else "-"
    with open(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        good, error = predict_file(predictor, path, reader=predictor._dataset_reader)
    assert good == {"id": "7", "tokens": ["a", "b"]}
    assert str(error).startswith(f"{path}, line 3")
