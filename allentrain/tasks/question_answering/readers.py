"""The reader of questions about a text, in SQuAD's format."""

import logging
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, override

import numpy as np

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError, DataError, place_of
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RolesReader
from allentrain.data.fields import Field, MetadataField, TensorField
from allentrain.data.formats.json_lines import text_value
from allentrain.data.instance import Instance
from allentrain.data.tokenizers import PretrainedTransformerTokenizer
from allentrain.tasks.question_answering.questions import (
    answers_of,
    has_nested_questions,
    has_no_answer,
    locate,
    read_questions,
)

logger = logging.getLogger(__name__)


class _Windows(NamedTuple):
    """The arrays have a row for each window."""

    token_ids: np.ndarray
    type_ids: np.ndarray
    starts: np.ndarray
    """Which of the context's pieces each begins with."""
    sizes: np.ndarray
    """How many of them each holds."""
    first_place: int
    """Where in a window they begin, after the question."""


@DatasetReader.register("transformer_squad")
class TransformerSquadReader(RolesReader):
    """Reads SQuAD's JSON, or records of any format with a `question`, its `context` and `answers`.

    An instance is one question, with all the windows that its context is cut into.
    `answer_span` is each window's first and last piece of the first answer, or (0, 0) if it does not hold it all.

    Args:
        transformer_model_name: The name or the folder of the pretrained model whose tokenizer cuts the texts into
            pieces. It must be the model's.
        length_limit: The most pieces that a window has, with its question and special tokens.
        stride: How many of the context's pieces one window shares with the next.
        skip_impossible_questions: Leaves out the questions that have no answer, in training and in scoring.
        max_query_length: Keeps only this many pieces from the start of a question.
        tokenizer_kwargs: Arguments for loading the pretrained tokenizer.
    """

    for_task = "question_answering"
    text_key = "question"

    def __init__(
        self,
        transformer_model_name: str = "bert-base-cased",
        length_limit: int = 384,
        stride: int = 128,
        skip_impossible_questions: bool = False,
        max_query_length: int = 64,
        tokenizer_kwargs: JsonDict | None = None,
        encoding: str = "utf-8",
        max_instances: int | None = None,
        skip_bad_records: bool = False,
        sheet: str | int | None = None,
    ) -> None:
        super().__init__(encoding=encoding, max_instances=max_instances, skip_bad_records=skip_bad_records, sheet=sheet)
        tokenizer = PretrainedTransformerTokenizer(transformer_model_name, False, tokenizer_kwargs=tokenizer_kwargs)
        self._template = tokenizer.pair
        self._encode = lru_cache(maxsize=2)(lambda text: tokenizer.encode([text])[0])  # Questions share a context.
        if not 0 <= stride < length_limit - max_query_length - self._template.num_specials:
            raise ConfigurationError("length_limit must leave more than stride pieces beside max_query_length.")
        self._length_limit = length_limit
        self._stride = stride
        self._max_query_length = max_query_length
        self._skip_impossible_questions = skip_impossible_questions

    @override
    def finds_its_columns_in(self, file_path: str) -> bool:
        return has_nested_questions(self._source(file_path))

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        left_out = 0
        for line, question in read_questions(self._source(file_path), labelled):
            if labelled and self._skip_impossible_questions and has_no_answer(question):
                left_out += 1
            else:
                yield line, question
        if left_out:
            logger.info("Left out the %d questions of %s that have no answer.", left_out, place_of(file_path))

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        try:
            question, context = (text_value(record, [key]) for key in ("question", "context"))
            answers = self._answers(record, context) if labelled else None
            return self.text_to_instance(question, context, record.get("id"), answers)
        except DataError as error:
            raise DataError(f"in the question {record.get('id', record.get('question'))!r}, {error.cause}") from None

    def _answers(self, record: JsonDict, context: str) -> list[tuple[int, str]]:
        answers = answers_of(record)
        if answers:
            start, text = answers[0]  # Of the others, only the texts are used.
            answers[0] = locate(start, text, context)
            if start is not None and answers[0] != (start, text):
                self._mends.add("answers whose offset was mended")
        return answers

    def text_to_instance(
        self, question: str, context: str, id: Any = None, labels: Sequence[tuple[int, str]] | None = None
    ) -> Instance:
        """`labels` has each answer's offset in the context, and its text."""
        if not isinstance(context, str):
            raise DataError("'context' must be a string.")
        encoding = self._encode(context)
        offsets = np.array(encoding.offsets, np.int32).reshape(-1, 2)
        windows = self._windows(self._encode(question.strip()).ids[: self._max_query_length], encoding.ids)
        shifts = windows.starts - windows.first_place
        metadata = {"id": id, "context": context, "offsets": offsets, "shifts": shifts}
        context_span = np.stack([np.zeros_like(windows.sizes), windows.sizes], 1) + windows.first_place
        fields: dict[str, Field[Any]] = {
            "token_ids": TensorField(windows.token_ids, -1),
            "type_ids": TensorField(windows.type_ids.astype(np.int8)),
            "context_span": TensorField(context_span),
            "metadata": MetadataField(metadata),
        }
        if labels is not None:
            metadata["answers"] = [text for _, text in labels]
            span = _pieces_of(*labels[0], offsets) if labels else np.array([-1, -1])
            is_inside = (span[0] >= windows.starts) & (span[1] < windows.starts + windows.sizes)
            fields["answer_span"] = TensorField(np.where(is_inside[:, None], span - shifts[:, None], 0))
        instance = Instance(fields)
        instance.origin = context
        return instance

    def _windows(self, question: list[int], context: list[int]) -> _Windows:
        question_type, context_type = self._template.type_ids
        first, middle, last = ([(token.text_id, token.type_id) for token in part] for part in self._template.specials)
        before = [*first, *((piece, question_type) for piece in question), *middle]
        room = self._length_limit - len(before) - len(last)
        starts = np.arange(0, max(1, len(context) - self._stride), room - self._stride)
        sizes = np.minimum(room, len(context) - starts)
        ids_and_types = np.full((2, len(starts), len(before) + sizes.max() + len(last)), -1, np.int32)
        for number, start in enumerate(starts):
            window = [*before, *((piece, context_type) for piece in context[start : start + room]), *last]
            ids_and_types[:, number, : len(window)] = np.array(window).T
        token_ids, type_ids = ids_and_types
        return _Windows(token_ids, type_ids, starts, sizes, first_place=len(before))


def _pieces_of(start: int, text: str, offsets: Any) -> Any:
    """The first and the last piece that overlap the answer."""
    overlapping = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < start + len(text)))
    return overlapping[[0, -1]] if len(overlapping) else np.array([-1, -1])
