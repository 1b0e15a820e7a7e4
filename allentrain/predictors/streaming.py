"""Predicts a whole file in constant memory, with one result for each input, in order."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import PurePath
from typing import Any, Literal

from allentrain import distributed
from allentrain.common import JsonDict
from allentrain.common.checks import AllentrainError, ConfigurationError, DataError
from allentrain.common.file_utils import PathOrUrl, check_decoded, lines_of, numbered_lines
from allentrain.common.util import lazy_groups_of
from allentrain.data import DatasetReader
from allentrain.data.dataset_readers.json_lines import parse_json_object
from allentrain.predictors.predictor import Predictor

InputFormat = Literal["json", "text"]
Input = tuple[int | None, Any]
"""A line number, with a JSON object, an instance, or the error that took its place."""

BATCHES_SORTED_TOGETHER = 16
LINES_TO_TELL_FORMAT = 20
_TRAINING_SUFFIXES = {".csv", ".tsv", ".conll", ".conllu", ".iob2", ".parquet"}


def predict_file(
    predictor: Predictor,
    path: PathOrUrl,
    *,
    reader: DatasetReader | None = None,
    input_format: InputFormat | None = None,
    encoding: str = "utf-8",
) -> Iterator[JsonDict | DataError]:
    """Yields a prediction or an error for each JSON line, line of plain text, or record of `reader`.

    Blank lines are not inputs. The path `-` is standard input. Several processes share the work, and the primary
    yields all the results.
    """
    if reader is None:
        inputs = _parse_lines(predictor, path, input_format, encoding)
        one, many = "predict_json", "predict_batch_json"
    else:
        inputs = ((each.line, each) for each in reader.read_for_prediction(path))
        one, many = "predict_instance", "predict_batch_instance"

    def predict_singly(items: list[Any]) -> list[JsonDict]:
        return list(map(getattr(predictor, one), items))

    predict = predict_singly if _customizes_only_single(predictor) else getattr(predictor, many)
    windows = lazy_groups_of(_until_unreadable(inputs), predictor.batch_size * BATCHES_SORTED_TOGETHER)
    for one_each in lazy_groups_of(windows, distributed.world_size()):
        own = one_each[distributed.rank()] if distributed.rank() < len(one_each) else []
        yield from chain.from_iterable(distributed.gather(list(_predict_window(predict, own, path))))


def _predict_window(
    predict: Callable[[list[Any]], list[JsonDict]], window: list[Input], path: PathOrUrl
) -> Iterator[JsonDict | DataError]:
    results = iter(_isolating_failures(predict, [item for _, item in window if not isinstance(item, DataError)]))
    for line, item in window:
        result = item if isinstance(item, DataError) else next(results)
        yield result.at(path, line) if isinstance(result, DataError) else result


def _customizes_only_single(predictor: Predictor) -> bool:
    def overrides(*names: str) -> bool:
        return any(getattr(type(predictor), name) is not getattr(Predictor, name) for name in names)

    return overrides("predict_json", "predict_instance") and not overrides(
        "predict_batch_json", "predict_batch_instance"
    )


def _until_unreadable(inputs: Iterable[Input]) -> Iterator[Input]:
    """If the file breaks off, what was read before is still predicted."""
    started = False
    try:
        for each in inputs:
            started = True
            yield each
    except DataError as error:
        if not started:
            raise
        yield None, error


def _isolating_failures(predict: Callable[[list[Any]], list[JsonDict]], items: list[Any]) -> list[JsonDict | DataError]:
    """Halves a group that fails, until each failure belongs to one input."""
    try:
        return list(predict(items)) if items else []
    except Exception as error:
        if len(items) == 1:
            cause = getattr(error, "cause", str(error)) if isinstance(error, AllentrainError) else repr(error)
            return [DataError(cause)]
    middle = len(items) // 2
    return _isolating_failures(predict, items[:middle]) + _isolating_failures(predict, items[middle:])


def _parse_lines(
    predictor: Predictor, path: PathOrUrl, input_format: InputFormat | None, encoding: str
) -> Iterator[Input]:
    suffixes = {suffix.lower() for suffix in PurePath(path).suffixes}
    if input_format is None and suffixes & _TRAINING_SUFFIXES:
        raise ConfigurationError(
            f"{path} looks like a table. Add --use-dataset-reader to read it as the training data was read, "
            "or --input-format text if each line is one text."
        )
    lines = ((number, line) for number, line in _lines(path, encoding) if line.strip())
    top = list(islice(lines, LINES_TO_TELL_FORMAT))
    if input_format is None:
        has_own_format = type(predictor).load_line is not Predictor.load_line
        is_json = has_own_format or suffixes & {".json", ".jsonl"} or any(_is_json_object(line) for _, line in top)
        input_format = "json" if is_json else "text"
    for number, line in chain(top, lines):
        try:
            yield (
                number,
                predictor.load_line(line) if input_format == "json" else {"text": check_decoded(line.rstrip("\n"))},
            )
        except (DataError, ValueError) as error:
            yield number, error if isinstance(error, DataError) else DataError(repr(error))


def _lines(path: PathOrUrl, encoding: str) -> Iterable[tuple[int, str]]:
    if path != "-":
        return numbered_lines(path, encoding)
    return lines_of(io.TextIOWrapper(sys.stdin.buffer, encoding, errors="surrogateescape"), path)


def _is_json_object(line: str) -> bool:
    try:
        parse_json_object(line)
    except DataError:
        return False
    return True
