"""Finds questions in SQuAD's JSON or in flat records, and their answers in their contexts."""

import json
import re
from collections.abc import Iterator
from typing import Any

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded, numbered_lines, open_text
from allentrain.data.formats.json_lines import HALF_EMOJI, json_value, mend_surrogates, text_value
from allentrain.data.formats.literals import is_literal, read_literal
from allentrain.data.formats.records import Records
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import Column, Source, fold

_CHARACTERS_TO_TELL = 2**16
_ARTICLES = re.compile(r'"data"\s*:')
_PARAGRAPHS = re.compile(r'\s*\[.*"(qas|paragraphs)"\s*:', re.DOTALL)
_ANSWER_NAMES = ("answers", "answer", "answer text", "answers.text")
_START_NAMES = ("answer start", "answers.answer start")
_JSON = ("json_lines", "json_array")
_NEAR = 20
"""How many characters an offset may be off, where the context has the answer more than once."""


def is_nested(path: str, encoding: str) -> bool:
    """Whether a JSON file has its questions in paragraphs or under `data`, as SQuAD has."""
    with open_text(path, encoding) as file:
        before_questions, _, _ = file.read(_CHARACTERS_TO_TELL).partition('"question"')
    return bool(_ARTICLES.search(before_questions) or _PARAGRAPHS.match(before_questions))


def holds_questions(sample: FileSample) -> bool:
    if sample.format in _JSON and is_nested(sample.path, sample.encoding):
        return all(any(key in line for line in sample.lines) for key in ('"question"', '"context"'))
    names = set(map(fold, sample.columns))
    if not {"question", "context"} <= names:
        return False
    has_objects = any(isinstance(answer, dict) for answer in sample.columns.get("answer", ()))
    return has_objects or not names.isdisjoint(("answers", *_START_NAMES))


def has_nested_questions(source: Source) -> bool:
    return source.format in _JSON and is_nested(source.data, source.layout.encoding)


def read_questions(source: Source, labelled: bool) -> Records:
    if has_nested_questions(source):
        return ((0, question) for question in _nested_questions(source))
    names = set(map(fold, source.names()))
    start = next((name for name in _START_NAMES if name in names), None)
    answer_names = [*_ANSWER_NAMES, "text"] if start else _ANSWER_NAMES
    answers = next((name for name in answer_names if name in names), "answers")
    columns = [
        Column("question", "question", is_text=True),
        Column("context", "context", is_text=True),
        Column("answers", answers, is_gold=True),
        Column("answer_start", start or "answer_start", is_gold=True, is_required=False),
        Column("id", "id", is_required=False),
    ]
    return source.records(columns, for_prediction=not labelled)


def _nested_questions(source: Source) -> list[JsonDict]:
    """Each with its `context`."""
    path = source.data
    try:
        text = "".join(check_decoded(line, number) for number, line in numbered_lines(path, source.layout.encoding))
        mended = mend_surrogates(text)
        questions = list(_questions(json.loads(mended)))
        if mended != text:
            source.mends.add(
                HALF_EMOJI, sum(a != b for a, b in zip(questions, _questions(json.loads(text)), strict=True))
            )
        return questions
    except json.JSONDecodeError as error:
        raise DataError(f"this is not valid JSON ({error.msg}).", path, error.lineno) from None
    except DataError as error:
        raise error.at(path) from None
    except (TypeError, AttributeError, RecursionError):
        raise DataError("SQuAD's format has lists of objects under data, paragraphs and qas.", path) from None


def _questions(document: Any) -> Iterator[JsonDict]:
    for article in document if isinstance(document, list) else json_value(document, "data"):
        if "question" in article:  # Flat rows are often saved under `data` too.
            yield {**article}
            continue
        for paragraph in [article] if "qas" in article else json_value(article, "paragraphs"):
            for question in json_value(paragraph, "qas"):
                yield {**question, "context": json_value(paragraph, "context")}


def answers_of(record: JsonDict) -> list[tuple[Any, str]]:
    """Each one's offset, if it has one, and its text."""
    answers = json_value(record, "answers")
    if is_literal(answers) and (answers.strip() == "[]" or answers not in record["context"]):
        answers = read_literal(answers)
    if answers is None or answers == "":
        return []
    if type(answers) is int:  # A year, as JSON or Parquet may hold it.
        answers = str(answers)
    if isinstance(answers, str):
        answers = {"text": answers, "answer_start": record.get("answer_start")}
    if isinstance(answers, list) and answers and all(isinstance(answer, str) for answer in answers):
        starts: Any = record.get("answer_start")
        answers = {"text": answers, "answer_start": read_literal(starts) if is_literal(starts) else starts}
    if isinstance(answers, dict):
        answers = _one_by_one(answers)
    if not isinstance(answers, list) or not all(isinstance(answer, dict) for answer in answers):
        raise DataError("'answers' must be a list of objects with 'text' and 'answer_start'.")
    return [(_offset(answer.get("answer_start")), text_value(answer, ["text"])) for answer in answers]


def _one_by_one(answers: JsonDict) -> list[JsonDict]:
    """Hugging Face has a list of texts and a list of offsets."""
    texts = json_value(answers, "text")
    if not isinstance(texts, list):
        return [answers]
    starts = answers.get("answer_start") or [None] * len(texts)
    if not isinstance(starts, list) or len(starts) != len(texts):
        raise DataError("'answers' must have an 'answer_start' for each 'text'.")
    return [{"text": text, "answer_start": start} for text, start in zip(texts, starts, strict=True)]


def _offset(value: Any) -> Any:
    """A table has it as a text, and one with gaps has 12.0 for 12."""
    number = re.fullmatch(r"(\d{1,18})(\.0*)?", str(value).strip())
    return int(number[1]) if number else None if value == "" else value


def has_no_answer(record: JsonDict | DataError) -> bool:
    try:
        return isinstance(record, dict) and not answers_of(record)
    except (DataError, TypeError, KeyError):  # The reader refuses it in its turn.
        return False


def locate(start: Any, text: str, context: str) -> tuple[int, str]:
    """Where the answer really is, if there is only one place that can be meant."""
    has_offset = type(start) is int and start >= 0
    bare = text.strip()
    if has_offset and bare and context.startswith(text, start):
        return start, text
    if bare and (has_offset or start is None):
        stretches = [(0, len(context))]
        if has_offset:
            stretches.append((max(0, start - _NEAR), start + len(text) + _NEAR))
        for stretch in stretches:
            place = context.find(bare, *stretch)
            if place >= 0 and place == context.rfind(bare, *stretch):
                return place, bare
    if start is None:
        raise DataError(f"the answer {text!r} has no answer_start, and the context does not have it exactly once.")
    raise DataError(f"the answer {text!r} is not at character {start!r} of the context.")
