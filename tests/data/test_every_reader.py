"""One sample for each reader, saved in other ways and damaged at random."""

import json
import os
from random import Random

import pytest

from allentrain.common import limits
from allentrain.common.checks import DataError
from allentrain.data import DatasetReader, Vocabulary
from allentrain.data.data_loaders import MultiProcessDataLoader
from allentrain.data.word_vectors import read_vectors
from allentrain.models import load_archive
from allentrain.predictors import Predictor, predict_file

# It holds a line separator and a next-line character, which are part of the text.
TEXT = "Où est 東京\u2028दिल्ली\x85?"


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


SAMPLES = {
    "csv": f'text,label\n{TEXT},a\n"two, ""b""",b\n',
    "text_classification_json": lines({"text": TEXT, "label": 1}, {"text": "two", "label": 2}),
    "snli": lines(*({"sentence1": TEXT, "sentence2": "b", "gold_label": each} for each in ("neutral", "entailment"))),
    "sst_tokens": "(3 (2 Où) (4 東京))\n(1 two)\n",
    "conll": "Où\tO\n東京\tB-LOC\n\n#two\tO\n",
    "conll2003": "Où X O O\n東京 X O B-LOC\n\ntwo X O O\n",
    "conll2000": "Où X O\n東京 X B-NP\n\ntwo X O\n",
    "conll_columns": "Où X O\n東京 Y B-LOC\n\ntwo X O\n",
    "sequence_tagging": "Où###O 東京###B-LOC\ntwo###O\n",
    "universal_dependencies": "# sent_id = 1\n1\tOù\t_\tX\t_\t_\t0\troot\t_\t_\n\n1\t東京\t_\tX\t_\t_\t0\troot\t_\t_\n",
    "seq2seq": f'{TEXT}\tone\n"two\tthree\n',
    "retrieval_csv": f"query,candidate\n{TEXT},a\ntwo,b\n",
    "retrieval_json": lines({"query": TEXT, "candidate": "a"}, {"query": "two", "candidate": "b"}),
    "vectors": "x;y\n1,5;2\n3;4\n",
}
KEYS = {"conll_columns": {"tag_columns": {"pos": 1, "ner": 2}}, "vectors": {"columns": ["x", "y"]}}
FORMS = {
    "a byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no last newline": lambda text: text.rstrip("\n"),
    "blank lines": lambda text: "\n" + text.replace("\n\n", "\n\n\n") + "\n\n",
    "lines of spaces": lambda text: " \n" + text.replace("\n\n", "\n \t\n") + " \t \n",
}


def read(name, content, path, **keys):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    reader = DatasetReader.from_params({"type": name, **KEYS.get(name, {}), **keys})
    return [str(each.human_readable_dict()) for each in reader.read(str(path))]


@pytest.mark.parametrize("name", SAMPLES)
def test_each_way_to_save_a_file_gives_the_same_instances(name, tmp_path):
    clean = read(name, SAMPLES[name], tmp_path / "data")
    assert len(clean) == 2
    for form, save in FORMS.items():
        assert read(name, save(SAMPLES[name]), tmp_path / "data") == clean, form
    assert read(name, SAMPLES[name].encode("utf-16"), tmp_path / "data", encoding="utf-16") == clean


@pytest.mark.parametrize("name", SAMPLES)
def test_a_bad_byte_gives_its_line_and_names_the_encoding_key(name, tmp_path):
    content = SAMPLES[name].encode().replace(*[(b"two", b"tw\xe9"), (b"3;", b"\xe9;")][name == "vectors"])
    content = content.replace("1\t東京".encode(), b"1\t\xe9") if name != "snli" else content.replace(b"entail", b"\xe9")
    with pytest.raises(DataError, match=rf"line {content.count(10)}: byte 0xe9 .* `encoding`"):
        read(name, content, tmp_path / "data")


@pytest.mark.parametrize("name", SAMPLES)
def test_an_empty_file_is_named(name, tmp_path):
    (tmp_path / "data").write_text("\n")
    reader = DatasetReader.from_params({"type": name, **KEYS.get(name, {})})
    with pytest.raises(DataError, match=r"data: (the file is empty|there are no instances)"):
        len(MultiProcessDataLoader(reader, str(tmp_path / "data"), batch_size=1))


def damaged(content, random):
    pieces = [
        b"",
        b"\n",
        b"\t",
        b" ",
        b'"',
        b",",
        b"\0",
        b"\xff",
        b"#",
        b"(",
        b")",
        b"-",
        b"9",
        b"\r",
        b"[",
        b"\\ud800",
        "²".encode(),
    ]
    for _ in range(random.randint(1, 3)):
        place = random.randrange(len(content) + 1)
        content = content[:place] + random.choice(pieces) + content[place + random.choice([0, 1, 1, 4]) :]
    return content


@pytest.mark.parametrize("name", [*SAMPLES, "word vectors"])
def test_a_fuzzed_file_is_read_or_gives_a_clear_error(name, tmp_path):
    random, refused, path = Random(name), 0, tmp_path / "data"
    for _ in range(int(os.environ.get("FUZZ", 200))):
        content = damaged(SAMPLES.get(name, "2 2\na 1 2\nb c 3 4\n").encode(), random)
        try:
            read(name, content, path) if name in SAMPLES else path.write_bytes(content) and read_vectors(path, "ab")
        except DataError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("content", [f"{TEXT}\nOslo\n", lines({"text": TEXT}, {"text": "Oslo"})])
def test_predict_takes_those_ways_too(form, content, archives, tmp_path):
    predictor = Predictor.from_archive(load_archive(archives["crf_tagger"]))
    (tmp_path / "input").write_bytes(FORMS[form](content).encode())
    blanks = {"blank lines": (1, 2), "lines of spaces": (1, 1)}.get(form, (0, 0))
    expected = [""] * blanks[0] + [TEXT, "Oslo"] + [""] * blanks[1]
    assert [result["text"] for result in predict_file(predictor, tmp_path / "input")] == expected


def test_a_line_or_a_sequence_past_its_limit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "data").write_text(lines({"text": "a", "label": 1}, {"text": "a " * 1_000_001, "label": 1}))
    loader = MultiProcessDataLoader(
        DatasetReader.from_params("text_classification_json"), str(tmp_path / "data"), batch_size=1
    )
    with pytest.raises(DataError, match="line 2: a sequence may have at most 1,000,000 tokens"):
        loader.index_with(Vocabulary.from_instances(loader))
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 20)
    with pytest.raises(DataError, match="line 2: a line may have at most 20 characters"):
        read("sequence_tagging", "a###O\n" + "a" * 21, tmp_path / "data")


@pytest.mark.parametrize(
    ("name", "keys", "content", "message"),
    [
        ("csv", {"label_type": "number"}, "text,label\ntotal,1\nb,2\nTotal,3\n", "line 4: this last row"),
        ("csv", {"label_type": "multiple"}, "text,label,x\n,,kg\nb,c,1\n", "line 2: this row has neither"),
        ("seq2seq", {}, "My data\t\na\tb\n", "line 1: the target is empty"),
    ],
)
def test_a_row_that_is_no_example_is_refused(name, keys, content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read(name, content, tmp_path / "data", **keys)
