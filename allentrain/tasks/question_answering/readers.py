"""The reader of questions about a text, in SQuAD's format."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from typing_extensions import override

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import check_decoded, numbered_lines
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.fields import Field, MetadataField, TensorField
from allentrain.data.formats.json_lines import json_value, mend_surrogates, text_value
from allentrain.data.instance import Instance
from allentrain.data.tokenizers import PretrainedTransformerTokenizer

logger = logging.getLogger(__name__)


@DatasetReader.register("transformer_squad")
class TransformerSquadReader(RecordReader):
    """An instance is one question, with all the windows of its context: `length_limit` pieces that overlap by `stride`.

    `answer_span` is each window's first and last piece of the first answer, or (0, 0) if it does not hold it all.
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
    ) -> None:
        super().__init__(encoding=encoding, max_instances=max_instances)
        tokenizer = PretrainedTransformerTokenizer(transformer_model_name, False, tokenizer_kwargs=tokenizer_kwargs)
        self._template = tokenizer.pair
        self._encode = lru_cache(maxsize=2)(lambda text: tokenizer.encode([text])[0])  # Questions share a context.
        if not 0 <= stride < length_limit - max_query_length - self._template.num_specials:
            raise ConfigurationError("length_limit must leave more than stride pieces beside max_query_length.")
        self._length_limit, self._stride, self._max_query_length = length_limit, stride, max_query_length
        self._skip_impossible_questions = skip_impossible_questions

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        try:
            text = "".join(check_decoded(line, number) for number, line in numbered_lines(file_path, self.encoding))
            questions = list(_questions(json.loads(text if labelled else mend_surrogates(text))))
        except json.JSONDecodeError as error:
            raise DataError(f"this is not valid JSON ({error.msg}).", file_path, error.lineno) from None
        except DataError as error:
            raise error.at(file_path) from None
        except (TypeError, AttributeError, RecursionError):
            raise DataError("SQuAD's format has lists of objects under data, paragraphs and qas.", file_path) from None
        kept = [each for each in questions if each.get("answers") or not (labelled and self._skip_impossible_questions)]
        if len(kept) < len(questions):
            logger.info("Left out the %d questions of %s that have no answer.", len(questions) - len(kept), file_path)
        return ((0, each) for each in kept)

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        try:
            question, context = (text_value(record, [key]) for key in ("question", "context"))
            answers = _answers(json_value(record, "answers"), context) if labelled else None
            return self.text_to_instance(question, context, record.get("id"), answers)
        except DataError as error:
            raise DataError(f"in the question {record.get('id', record.get('question'))!r}, {error.cause}") from None

    def text_to_instance(
        self, question: str, context: str, id: Any = None, labels: Sequence[tuple[int, str]] | None = None
    ) -> Instance:
        """`labels` has each answer's offset in the context, and its text."""
        if not isinstance(context, str):
            raise DataError("'context' must be a string.")
        encoding, query = self._encode(context), self._encode(question.strip()).ids[: self._max_query_length]
        pieces, offsets = encoding.ids, np.array(encoding.offsets, np.int32).reshape(-1, 2)
        first, middle, last = ([(each.text_id, each.type_id) for each in part] for part in self._template.specials)
        before = [*first, *((each, self._template.type_ids[0]) for each in query), *middle]
        room = self._length_limit - len(before) - len(last)
        starts = np.arange(0, max(1, len(pieces) - self._stride), room - self._stride)
        sizes = np.minimum(room, len(pieces) - starts)
        windows = np.full((2, len(starts), len(before) + sizes.max() + len(last)), -1, np.int32)
        for number, start in enumerate(starts):
            own = [*before, *((each, self._template.type_ids[1]) for each in pieces[start : start + room]), *last]
            windows[:, number, : len(own)] = np.array(own).T
        metadata = {"id": id, "context": context, "offsets": offsets, "shifts": starts - len(before)}
        fields: dict[str, Field[Any]] = {
            "token_ids": TensorField(windows[0], -1),
            "type_ids": TensorField(windows[1].astype(np.int8)),
            "context_span": TensorField(np.stack([np.zeros_like(sizes), sizes], 1) + len(before)),
            "metadata": MetadataField(metadata),
        }
        if labels is not None:
            metadata["answers"] = [text for _, text in labels]
            span = _pieces_of(*labels[0], offsets) if labels else np.array([-1, -1])
            is_inside = (span[0] >= starts) & (span[1] < starts + sizes)
            fields["answer_span"] = TensorField((span - metadata["shifts"][:, None]) * is_inside[:, None])
        instance = Instance(fields)
        instance.origin = context
        return instance


def _questions(document: Any) -> Iterator[JsonDict]:
    for article in json_value(document, "data"):
        for paragraph in json_value(article, "paragraphs"):
            for question in json_value(paragraph, "qas"):
                yield {**question, "context": json_value(paragraph, "context")}


def _answers(answers: Any, context: str) -> list[tuple[int, str]]:
    if not isinstance(answers, list) or not all(isinstance(each, dict) for each in answers):
        raise DataError("'answers' must be a list of objects with 'text' and 'answer_start'.")
    found = [(json_value(each, "answer_start"), text_value(each, ["text"])) for each in answers]
    for start, text in found[:1]:
        if type(start) is not int or start < 0 or not text.strip() or not context.startswith(text, start):
            raise DataError(f"the answer {text!r} is not at character {start!r} of the context.")
    return found


def _pieces_of(start: int, text: str, offsets: Any) -> Any:
    """The first and the last piece that overlap the answer."""
    overlapping = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < start + len(text)))
    return overlapping[[0, -1]] if len(overlapping) else np.array([-1, -1])
