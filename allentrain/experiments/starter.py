"""Writes a first config for a user's own file."""

import json
import logging
import textwrap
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
from allentrain.experiments.inspection import count_instances
from allentrain.experiments.runs.output_guard import check_outputs
from allentrain.models.model import is_built_in

logger = logging.getLogger(__name__)

URL_VARIABLE = "TRAIN_DATA_URL"
_SMALL_FILE = 1000
_COLUMN_OPTIONS = ("text_column", "second_text_column", "label_column")
_USUAL_TRAINER = {"optimizer": {"type": "adam", "lr": 0.005}, "num_epochs": 30, "patience": 5, "precision": "auto"}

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
) -> None:
    """The starter config of the `task` or, by default, of the one that recognizes the file. It is read to be sure."""
    path, target = str(data_file), Path(output_file)
    check_outputs([target], [path])
    if target.exists() and not force:
        raise ConfigurationError(f"{target} already exists. Replace it with --force, or give --output-file.")
    sample = FileSample(path, encoding, text_column, label_column, second_text_column)
    try:
        starter = _starter_of(task or _recognized_task(sample), sample)
        size = sample.size
    except DataError as error:
        raise error.at(path) from None
    if encoding != "utf-8":
        starter = starter._replace(reader=starter.reader | {"encoding": encoding})
    has_credential = without_credentials(path) != path
    text = _as_jsonnet(starter, f"std.extVar('{URL_VARIABLE}')" if has_credential else _quoted(path), size)
    with TemporaryDirectory() as folder:
        trial = Path(folder) / "config.jsonnet"
        trial.write_text(text, encoding="utf-8")
        count_instances(Params.from_file(trial, ext_vars={URL_VARIABLE: path}))
    with write_atomically(target) as temporary:
        temporary.write_text(text, encoding="utf-8")
    logger.info("Wrote %s, with the reader %s.", target, _quoted(starter.reader))
    if has_credential:
        logger.warning("The URL has a credential, so the config does not hold it. Set %s to it.", URL_VARIABLE)


def _recognized_task(sample: FileSample) -> str:
    """A plugin's tasks are asked first: the built-in ones take almost any table."""
    tasks = {name: Task.by_name(name)() for name in Task.list_available()}
    for built_in in (False, True):
        names = [name for name, task in tasks.items() if is_built_in(task) == built_in and task.recognizes(sample)]
        if len(names) > 1:
            raise DataError(f"this could be data for {' or '.join(names)}. Choose with --task.")
        if names:
            return names[0]
    raise DataError("no task recognizes this file. Choose one with --task.")


def _starter_of(task_name: str, sample: FileSample) -> Starter:
    task = Task.by_name(task_name)()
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
