import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DataLoader, DatasetReader, Instance, Vocabulary
from allentrain.data.data_loaders import WorkerError, cache
from allentrain.data.dataset_readers import RecordReader, TextClassificationJsonReader
from allentrain.data.fields import LabelField
from allentrain.testing import assert_same
from tests import samples

ROWS = [{"text": f"w{n} and w{n % 7}", "label": f"l{n % 3}"} for n in range(700)]
JSON = {"type": "text_classification_json"}


@pytest.fixture
def corpus(tmp_path):
    (path := tmp_path / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return path


def batches(reader, path, vocabulary=None, **keys):
    random.seed(0)
    reader = DatasetReader.from_params(reader) if isinstance(reader, dict) else reader
    loader = DataLoader.from_params({"batch_size": 64, **keys}, reader=reader, data_path=str(path))
    loader.index_with(Vocabulary.from_instances(loader, **vocabulary or {}))
    return list(loader)


class Shuffling(DatasetReader):
    def _read(self, file_path):
        for number in random.sample(range(600), 600):
            yield Instance({"label": LabelField(number, skip_indexing=True)})


class Faulty(TextClassificationJsonReader):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def text_to_instance(self, text, label=None):
        if text.startswith("w300 "):
            self.fault()
        return super().text_to_instance(text, label)


@pytest.fixture(params=["json", "conll", "pieces"])
def source(request, corpus, data, tiny):
    if request.param == "conll":
        return {
            "type": "conll",
            "token_indexers": {"tokens": "single_id", "letters": "characters"},
        }, data / "train.conll"
    part = {"type": "pretrained_transformer", "model_name": tiny("bert")} if request.param == "pieces" else None
    return JSON | ({"tokenizer": part, "token_indexers": {"tokens": part}} if part else {}), corpus


def test_workers_give_the_same_batches(source):
    assert_same(batches(*source, num_workers=2), batches(*source))


def test_workers_give_the_same_batches_from_a_reader_that_draws_its_own_order():
    assert_same(batches(Shuffling(), "", num_workers=3), batches(Shuffling(), ""))


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (lambda: 1 / 0, WorkerError, "(?s)text_to_instance.*ZeroDivisionError"),
        (lambda: os._exit(1), WorkerError, "died"),
        (random.random, ConfigurationError, "draws random numbers"),
    ],
)
def test_a_worker_s_error_reaches_the_user(fault, kind, message, corpus):
    with pytest.raises(kind, match=message):
        batches(Faulty(fault), corpus, num_workers=2)


def test_a_worker_s_bad_line_is_named(corpus):
    corpus.write_text(corpus.read_text() + "{\n")
    with pytest.raises(DataError, match="line 701"):
        batches(JSON, corpus, num_workers=2)


def test_cached_data_is_not_read_again_and_serves_any_vocabulary(source, tmp_path, monkeypatch):
    limits = [None, {"max_vocab_size": 5}]
    expected = [batches(*source, each) for each in limits]
    batches(*source, cache_directory=tmp_path / "cache")
    monkeypatch.setattr(RecordReader, "read", None)
    assert_same([batches(*source, each, cache_directory=tmp_path / "cache") for each in limits], expected)


def test_a_change_to_the_file_the_reader_or_its_code_makes_a_new_entry(corpus, tmp_path, monkeypatch):
    def entries(reader=JSON):
        assert_same(batches(reader, corpus, cache_directory=tmp_path / "cache"), batches(reader, corpus))
        return [each for each in (tmp_path / "cache").iterdir() if not each.suffix]

    (first,) = entries()
    first.write_bytes(first.read_bytes()[:-100])
    assert len(entries()) == 1
    assert len(entries(JSON | {"token_indexers": {"tokens": {"lowercase_tokens": True}}})) == 2
    corpus.write_text(corpus.read_text().replace("w1 ", "w2 "))
    assert len(entries()) == 3
    monkeypatch.syspath_prepend(tmp_path)
    for number, comment in enumerate("ab", 4):
        imports = "from allentrain.data.dataset_readers import TextClassificationJsonReader as Base"
        (tmp_path / "cached_plugin.py").write_text(f"{imports}\nclass Reader(Base): pass  # {comment}")
        cache._code_digest.cache_clear()  # As in a new process.
        assert len(entries({"type": "cached_plugin.Reader"})) == number


def test_two_processes_share_one_cache(data, tmp_path):
    params = samples.config(
        data, overrides={"data_loader.cache_directory": str(tmp_path / "cache"), "trainer.num_epochs": 1}
    )
    assert samples.train(params, tmp_path / "run", nproc=2)[1]["step"] == 4
    assert len([each for each in (tmp_path / "cache").iterdir() if not each.suffix]) == 2


def test_parquet_is_read_like_json_lines(corpus, tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), path := tmp_path / "data.parquet", row_group_size=100)
    assert_same(batches({"type": "parquet"}, path), batches(JSON, corpus))
    with pytest.raises(DataError, match="Did you mean label"):
        batches({"type": "parquet", "label_column": "labels"}, path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="cannot be read as Parquet"):
        batches({"type": "parquet"}, path)
    pq.write_table(pa.table({"text": ["a", None], "label": [1, 2]}), path)
    with pytest.raises(DataError, match="row 2: 'text' must be a string"):
        batches({"type": "parquet"}, path)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"type": "csv"}, "text,label\na,x\nb,y\n"),
        ({"type": "csv", "label_type": "multiple"}, 'text,label\na,"[0,1,0]"\nb,"[1,1,0]"\n'),
        ({"type": "csv", "label_type": "multiple"}, 'text,label\na,"x,y"\nb,y\n'),
        ({"type": "conll"}, "Ada B-PER\nsang O\n\n"),
    ],
)
def test_what_a_reader_has_read_does_not_change_its_place_in_the_cache(tmp_path, settings, text):
    (path := tmp_path / "data.txt").write_text(text)
    reader = DatasetReader.from_params(settings)
    for _ in range(2):
        cache.cached(tmp_path / "cache", reader, str(path), lambda: len(list(reader.read(path))))
    assert len([entry for entry in (tmp_path / "cache").iterdir() if not entry.suffix]) == 1
