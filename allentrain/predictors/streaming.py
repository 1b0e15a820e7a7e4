"""Predicts a whole file in constant memory, with one result for each record, in order."""

import json
import logging
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cached_property
from itertools import chain
from typing import Any

from allentrain import distributed
from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.util import lazy_groups_of
from allentrain.data import DatasetReader
from allentrain.data.formats.records import BadRecord, BlankRecord, is_blank
from allentrain.predictors.inputs import (
    InputFormat,
    Record,
    has_objects,
    has_own_format,
    needs_reader,
    records_of_lines,
    records_of_objects,
    records_of_reader,
    records_of_rows,
)
from allentrain.predictors.predictor import Predictor, with_id

logger = logging.getLogger(__name__)

Result = JsonDict | BadRecord

BATCHES_SORTED_TOGETHER = 16
MAX_SCORES_HELD = 2**18
"""With many labels, fewer batches are sorted together, so that their predictions hold about this many numbers."""


class Blank(dict[str, Any]):
    """The result for a blank record, if the model can make nothing of an empty text."""


def predict_file(
    predictor: Predictor,
    path: PathOrUrl,
    *,
    reader: DatasetReader | None = None,
    input_format: InputFormat | None = None,
    encoding: str = "utf-8",
) -> Iterator[Result]:
    """Yields a prediction or a `DataError` for each record of a file, or row in memory.

    JSON and plain text go to the predictor as they are. A reader reads other formats or, if given, all.
    Either has the record's `id`. A blank record is an empty text. Any fault that is not the record's own is raised.
    The path `-` is standard input. Several processes share the work, and the primary yields all the results.
    """
    return chain.from_iterable(predict_in_groups(predictor, path, reader, input_format, encoding))


def predict_in_groups(
    predictor: Predictor, path: PathOrUrl, reader: DatasetReader | None, input_format: InputFormat | None, encoding: str
) -> Iterator[list[Result]]:
    """The results of `predict_file`. After each group, it may wait for more input."""
    size = _group_size(predictor)
    if reader is None and input_format is None and needs_reader(path, encoding, predictor._dataset_reader):
        reader = predictor._dataset_reader
    texts = None if reader is None else reader.raw_texts(path)
    if texts is not None:
        groups = records_of_rows(texts, size)
        answerer = _Answerer(predictor, path, predictor.predict_json, predictor.predict_batch_json)
    elif reader is not None:
        groups = records_of_reader(reader, path, size)
        answerer = _Answerer(predictor, path, predictor.predict_instance, predictor.predict_batch_instance)
    else:
        if input_format != "text" and not has_own_format(predictor) and has_objects(path, encoding):
            groups = records_of_objects(path, encoding, size)
        else:
            groups = records_of_lines(predictor, path, input_format, encoding, size)
        answerer = _Answerer(predictor, path, predictor.predict_json, predictor.predict_batch_json)
    for group_by_rank in lazy_groups_of(groups, distributed.world_size()):
        own = group_by_rank[distributed.rank()] if distributed.rank() < len(group_by_rank) else []
        yield from distributed.gather(answerer.answer(own))


def line_of(predictor: Predictor, result: Result) -> str:
    """A predictor's own `dump_line` is given only what that predictor made."""
    if isinstance(result, BadRecord):
        return json.dumps(with_id({"error": result.cause, "line": result.line}, result.id)) + "\n"
    if isinstance(result, Blank):
        return json.dumps(result) + "\n"
    return predictor.dump_line(result)


def _group_size(predictor: Predictor) -> int:
    scores = predictor._model.scores_shown(predictor._shown)
    batches = MAX_SCORES_HELD // (max(1, scores) * predictor.batch_size)
    return predictor.batch_size * max(1, min(batches, BATCHES_SORTED_TOGETHER))


class _Answerer:
    """Gives each record of a group its result, whatever is wrong with the others."""

    def __init__(
        self,
        predictor: Predictor,
        path: PathOrUrl,
        predict_one: Callable[[Any], JsonDict],
        predict_many: Callable[[list[Any]], list[JsonDict]],
    ) -> None:
        self._predictor = predictor
        self._path = path
        self._predict_one = predict_one
        self._predict_many = predict_many
        self._predicts_singly = _customizes_only_single(predictor)

    def answer(self, records: list[Record]) -> list[Result]:
        readable = [record.content for record in records if not isinstance(record.content, DataError)]
        outcomes = iter(self._outcomes(readable))
        return [
            self._result(record, record.content if isinstance(record.content, DataError) else next(outcomes))
            for record in records
        ]

    def _result(self, record: Record, outcome: JsonDict | DataError) -> Result:
        if not isinstance(outcome, DataError):
            return with_id(outcome, record.id)
        if isinstance(outcome, BlankRecord) or is_blank(record.content):
            return self._blank_result(record)
        bad = BadRecord.of(outcome, record.id)
        bad.at(self._path, record.line)
        return bad

    def _outcomes(self, contents: list[Any]) -> list[JsonDict | DataError]:
        """Halves a group that has a bad input, until each is alone. Any other fault stops the run."""
        if not contents:
            return []
        try:
            return list(self._predict(contents))
        except DataError as error:
            if len(contents) == 1:
                return [DataError(error.cause)]
        middle = len(contents) // 2
        return self._outcomes(contents[:middle]) + self._outcomes(contents[middle:])

    def _predict(self, contents: list[Any]) -> list[JsonDict]:
        contents = [_Input(content) if type(content) is dict else content for content in contents]
        predictions = list(map(self._predict_one, contents)) if self._predicts_singly else self._predict_many(contents)
        if len(predictions) != len(contents):
            name = type(self._predictor).__name__
            raise RuntimeError(f"{name} gave {len(predictions)} predictions for {len(contents)} inputs.")
        return predictions

    def _blank_result(self, record: Record) -> JsonDict:
        if self._for_empty_text is None:
            return Blank(with_id({"blank": True}, record.id))
        return with_id(deepcopy(self._for_empty_text), record.id)

    @cached_property
    def _for_empty_text(self) -> JsonDict | None:
        try:
            return self._predictor.predict_json(self._predictor._json_of_text(""))
        except Exception as error:  # No model has to take an empty text. One that is broken fails on the others too.
            logger.debug("The model cannot predict an empty text: %r", error)
            return None


class _MissingKey(DataError, KeyError):
    pass


class _Input(dict[str, Any]):
    """When a user's predictor looks up a key that the input lacks, the fault is known to be the input's."""

    def __missing__(self, key: str) -> Any:
        raise _MissingKey(f"there is no {key!r} key.")


def _customizes_only_single(predictor: Predictor) -> bool:
    def overrides(*names: str) -> bool:
        return any(getattr(type(predictor), name) is not getattr(Predictor, name) for name in names)

    has_own_single = overrides("predict_json", "predict_instance")
    return has_own_single and not overrides("predict_batch_json", "predict_batch_instance")
