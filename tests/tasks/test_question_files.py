"""Questions read alike from SQuAD's JSON and from flat records."""

import json

import numpy as np
import pytest

from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.data.formats.sample import FileSample
from allentrain.tasks import Task
from allentrain.tasks.question_answering.questions import answers_of, locate

CONTEXT = 'Ada was the one who saw Ada\'s "a", and [the] cat'
QUESTIONS = [("q1", "who", "Ada", 24), ("q2", "what", 'Ada\'s "a"', 24), ("q3", "why", None, None)]
QAS = [
    {"id": name, "question": question, "answers": [{"text": text, "answer_start": start}] if text else []}
    for name, question, text, start in QUESTIONS
]


def flat(form):
    def answers(qa):
        return {key: form([answer[key] for answer in qa["answers"]]) for key in ("text", "answer_start")}

    return [qa | {"context": CONTEXT, "answers": answers(qa)} for qa in QAS]


def squad(qas):
    return json.dumps({"version": 2, "data": [{"paragraphs": [{"context": CONTEXT, "qas": qas}]}]})


def frame(rows):
    return pytest.importorskip("pandas").DataFrame(rows)


def parquet(path):
    pytest.importorskip("pyarrow")
    frame(flat(list)).to_parquet(path)


COLUMNS = [
    dict(zip(("id", "question", "answer", "answer_start"), row, strict=True), context=CONTEXT) for row in QUESTIONS
]
FILES = {
    "squad.json": lambda path: path.write_text(squad(QAS)),
    "flat.jsonl": lambda path: path.write_text("".join(json.dumps(row) + "\n" for row in flat(list))),
    "array.json": lambda path: path.write_text(json.dumps([qa | {"context": CONTEXT} for qa in QAS], indent=1)),
    "under_data.json": lambda path: path.write_text(json.dumps({"data": flat(list)}, indent=1)),
    "paragraphs.json": lambda path: path.write_text(json.dumps([{"context": CONTEXT, "qas": QAS}])),
    "normalized.csv": lambda path: pytest.importorskip("pandas").json_normalize(flat(list)).to_csv(path),
    "text.csv": lambda path: frame(COLUMNS).rename(columns={"answer": "text"}).to_csv(path),
    "object.jsonl": lambda path: (
        frame(flat(list)).rename(columns={"answers": "answer"}).to_json(path, orient="records", lines=True)
    ),
    "flat.parquet": parquet,
    "python.csv": lambda path: frame(flat(list)).to_csv(path),
    "numpy.csv": lambda path: frame(flat(lambda items: repr(np.array(items, object)))).map(unquoted).to_csv(path),
    "columns.csv": lambda path: frame(COLUMNS).to_csv(path, index=False),
}


def unquoted(cell):
    """As a dict of arrays is printed."""
    return "{" + ", ".join(f"{key!r}: {value}" for key, value in cell.items()) + "}" if isinstance(cell, dict) else cell


@pytest.fixture
def read(tiny):
    reader = DatasetReader.from_params({"type": "transformer_squad", "transformer_model_name": str(tiny("bert"))})

    def read(path):
        return [
            (one["metadata"]["id"], one["metadata"]["answers"], *(one[key].tensor.tolist() for key in TENSORS))
            for one in reader.read(path)
        ]

    return read


TENSORS = ("token_ids", "answer_span")


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_questions(name, read, tmp_path):
    (clean := tmp_path / "clean.json").write_text(squad(QAS))
    FILES[name](path := tmp_path / name)
    assert read(path) == read(clean)
    assert [answers for _, answers, *_ in read(path)] == [["Ada"], ['Ada\'s "a"'], []]
    assert Task.by_name("question_answering")().recognizes(FileSample(str(path)))


def test_an_offset_that_is_a_little_off_is_mended_and_counted(read, tmp_path, caplog):
    (clean := tmp_path / "clean.json").write_text(squad(QAS))
    (off := tmp_path / "off.json").write_text(squad(QAS).replace("24", "26"))
    assert read(off) == read(clean)
    assert "offset was mended: 2" in caplog.text


@pytest.mark.parametrize(("start", "text"), [(12, "Ada"), (None, "Ada"), (3, "dog"), (3, " "), ("x", "cat")])
def test_an_answer_with_no_one_place_is_refused(start, text):
    with pytest.raises(DataError, match="the answer"):
        locate(start, text, CONTEXT)


@pytest.mark.parametrize(
    ("answers", "expected"), [(["saw", "cat"], [(None, "saw"), (None, "cat")]), (1815, [(None, "1815")])]
)
def test_answers_may_be_bare_texts_or_a_number(answers, expected):
    assert answers_of({"context": CONTEXT, "answers": answers}) == expected
