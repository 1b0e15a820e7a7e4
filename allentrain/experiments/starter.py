"""Writes a first config for a user's own file."""

import json
import logging
import textwrap
from dataclasses import replace
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.config.credentials import without_credentials
from allentrain.common.file_utils import PathOrUrl, write_atomically
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Starter, Task
from allentrain.experiments.column_notes import notes_on_columns
from allentrain.experiments.inspection import count_instances
from allentrain.experiments.runs.output_guard import check_outputs
from allentrain.experiments.split_names import TRAIN, VALIDATION
from allentrain.experiments.unread_kinds import (
    check_holds_no_spans,
    check_is_no_table_in_one_object,
    check_kind_is_read,
)
from allentrain.models.model import is_built_in

logger = logging.getLogger(__name__)

URL_VARIABLE = "TRAIN_DATA_URL"
_SMALL_FILE = 1000
_ROWS_TO_SPLIT = 20
_COLUMN_OPTIONS = ("text_column", "second_text_column", "label_column")
_USUAL_TRAINER = {"optimizer": {"type": "adam", "lr": 0.005}, "num_epochs": 30, "patience": 5, "precision": "auto"}

_SPLIT = "  validation_split: 0.1,\n"
_SPLIT_BY_POSITION = """\
  // The file has too few different inputs, so the held-out rows copy others, and their scores are too good.
  validation_split_by: 'position',
"""
_CONFIG = Template("""\
// Train it with: allentrain train CONFIG -s run
// `allentrain describe` lists what else each part can be.
{
  dataset_reader: {
$reader
  },
  train_data_path: $path,
  // The held-out share picks the best weights. With a file for that, give validation_data_path instead.
  validation_split: 0.1,
$model
  data_loader: $data_loader,
  trainer: {
$trainer
  },
}
""")


@one_version_of_each_url()
def write_starter_config(
    data_file: PathOrUrl,
    output_file: PathOrUrl = "config.jsonnet",
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    force: bool = False,
    task: str | None = None,
    second_text_column: str | None = None,
    *,
    header: bool | None = None,
    sheet: str | int | None = None,
    label_first: bool = False,
    skip_bad_records: bool = False,
    tag_names: list[str] | None = None,
) -> None:
    """The starter config of the `task` or, by default, of the one that recognizes the file. It is read to be sure."""
    path, target = str(data_file), Path(output_file)
    check_outputs([target], [path])
    if target.exists() and not force:
        raise ConfigurationError(f"{target} already exists. Replace it with --force, or give --output-file.")
    choices = (text_column, label_column, second_text_column)
    sample = FileSample(path, encoding, *choices, header, sheet, label_first, skip_bad_records, tag_names)
    try:
        sample = _with_names_for_numbers(sample)
        task = task or _recognized_task(sample)
        starter = _starter_of(task, sample)
        size = sample.size
        notes = notes_on_columns(starter.reader, sample)
    except DataError as error:
        raise error.at(path) from None
    logger.info("%s", "\n".join([f"The task is {task}. For another, add --task.", *notes]))
    if encoding != "utf-8":
        starter = starter._replace(reader=starter.reader | {"encoding": encoding})
    if skip_bad_records:
        starter = starter._replace(reader=starter.reader | {"skip_bad_records": True})
    has_credential = without_credentials(path) != path
    text = _as_jsonnet(starter, f"std.extVar('{URL_VARIABLE}')" if has_credential else _quoted(path), size)
    counts = _count_with(text, path)
    if VALIDATION not in counts and counts[TRAIN] >= _ROWS_TO_SPLIT:  # Early stopping needs a score.
        text = text.replace(_SPLIT, _SPLIT + _SPLIT_BY_POSITION, 1)
        logger.warning("So the config holds out rows that copy others. Its validation scores will be too good.")
    with write_atomically(target) as temporary:
        temporary.write_text(text, encoding="utf-8")
    logger.info("Wrote %s, with the reader %s.", target, _quoted(starter.reader))
    if has_credential:
        logger.warning("The URL has a credential, so the config does not hold it. Set %s to it.", URL_VARIABLE)


def _with_names_for_numbers(sample: FileSample) -> FileSample:
    choices = {option: getattr(sample, option) for option in _COLUMN_OPTIONS}
    names: JsonDict = {
        option: sample.name_of(choice) for option, choice in choices.items() if choice and choice.isdecimal()
    }
    return replace(sample, **names) if names else sample


def _count_with(config: str, path: str) -> JsonDict:
    with TemporaryDirectory() as folder:
        trial = Path(folder) / "config.jsonnet"
        trial.write_text(config, encoding="utf-8")
        try:
            return count_instances(Params.from_file(trial, ext_vars={URL_VARIABLE: path}))
        except DataError as error:  # There is no config yet in which to set that key.
            cause = error.cause.replace("set the reader's skip_bad_records to true", "add --skip-bad-records")
            cause = cause.replace("the reader's tag_names", "--tag-names")
            raise DataError(cause, error.file, error.line) from None


def _recognized_task(sample: FileSample) -> str:
    """A plugin's tasks are asked first: the built-in ones take almost any table."""
    tasks = {name: Task.by_name(name)() for name in Task.list_available()}
    names = [name for name, task in tasks.items() if not is_built_in(task) and task.recognizes(sample)]
    names = names or _built_in_tasks_for(sample, {name: task for name, task in tasks.items() if is_built_in(task)})
    if len(names) > 1:
        raise DataError(f"this could be data for {' or '.join(names)}. Choose with --task.")
    return names[0]


def _built_in_tasks_for(sample: FileSample, tasks: dict[str, Task]) -> list[str]:
    """One task's complaint counts only if no other recognizes the file."""
    check_kind_is_read(sample)
    names = []
    complaints = []
    for name, task in tasks.items():
        try:
            if task.recognizes(sample):
                names.append(name)
        except DataError as error:
            complaints.append(error)
    if "question_answering" not in names:
        check_is_no_table_in_one_object(sample)
    if sample.label_column is None and not set(names) & {"tagging", "question_answering"}:
        check_holds_no_spans(sample)
    if not names:
        raise complaints[0] if complaints else DataError("no task recognizes this file. Choose one with --task.")
    return [name for name in names if tasks[name].rules_out_others(sample)] or names


def _starter_of(task_name: str, sample: FileSample) -> Starter:
    task = Task.by_name(task_name)()
    if sample.tag_names is not None and task_name != "tagging":
        raise ConfigurationError(f"--tag-names means nothing to the task {task_name}.")
    for option in _COLUMN_OPTIONS:
        if getattr(sample, option) is not None and option not in task.column_options:
            taken = " and ".join(map(_flag, task.column_options)) or "no choice of columns"
            raise ConfigurationError(f"{_flag(option)} means nothing to the task {task_name}, which takes {taken}.")
    return task.starter(sample)


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _as_jsonnet(starter: Starter, path: str, size: int) -> str:
    reader = {key: _quoted(value) for key, value in starter.reader.items()}
    if starter.token_indexers is not None:
        reader["token_indexers"] = starter.token_indexers
    model = starter.model
    if not isinstance(model, str):
        model = textwrap.indent(f"model: {json.dumps(model, ensure_ascii=False, indent=2)},", "  ")
    usual_loader = {"batch_size": 32 if size > _SMALL_FILE else 8, "shuffle": True}
    return _CONFIG.substitute(
        reader="\n".join(f"    {key}: {value}," for key, value in reader.items()),
        path=path,
        model=model,
        data_loader=_in_one_line(_changed(usual_loader, starter.data_loader)),
        trainer="\n".join(_trainer_lines(starter)),
    )


def _trainer_lines(starter: Starter) -> list[str]:
    settings = _changed(_USUAL_TRAINER, starter.trainer) | {"validation_metric": starter.validation_metric}
    lines = []
    for key, value in settings.items():
        if key == "patience":
            lines.append("    // Stops after this many epochs with no better score.")
        if key == "precision":
            lines.append("    // Half precision, where that is quicker.")
        lines.append(f"    {key}: {_in_one_line(value)},")
    return lines


def _changed(usual: JsonDict, changes: JsonDict | None) -> JsonDict:
    return {key: value for key, value in (usual | (changes or {})).items() if value is not None}


def _in_one_line(value: object) -> str:
    """Jsonnet as people write it, with bare keys and single quotes where those are safe."""
    if isinstance(value, dict) and value and all(map(str.isidentifier, value)):
        return "{ " + ", ".join(f"{key}: {_in_one_line(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_in_one_line, value)) + "]"
    if isinstance(value, str) and value.isprintable() and not {"'", "\\"} & set(value):
        return f"'{value}'"
    return _quoted(value)


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
