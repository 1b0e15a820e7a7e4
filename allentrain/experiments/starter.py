"""Writes a first config for a user's own file."""

import json
import logging
import textwrap
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from allentrain.common import Params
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
  data_loader: { batch_size: $batch_size, shuffle: true },
  trainer: {
    optimizer: { type: 'adam', lr: 0.005 },
    num_epochs: 30,
    // Stops after this many epochs with no better score.
    patience: 5,
    validation_metric: '$metric',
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
) -> None:
    """The starter config of the `task` or, by default, of the one that recognizes the file. It is read to be sure."""
    path, target = str(data_file), Path(output_file)
    check_outputs([target], [path])
    if target.exists() and not force:
        raise ConfigurationError(f"{target} already exists. Replace it with --force, or give --output-file.")
    sample = FileSample(path, encoding, text_column, label_column)
    try:
        starter = Task.by_name(task or _recognized_task(sample))().starter(sample)
    except DataError as error:
        raise error.at(path) from None
    if encoding != "utf-8":
        starter = starter._replace(reader=starter.reader | {"encoding": encoding})
    has_credential = without_credentials(path) != path
    text = _as_jsonnet(starter, f"std.extVar('{URL_VARIABLE}')" if has_credential else _quoted(path), sample.size)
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


def _as_jsonnet(starter: Starter, path: str, size: int) -> str:
    reader = {key: _quoted(value) for key, value in starter.reader.items()}
    if starter.token_indexers is not None:
        reader["token_indexers"] = starter.token_indexers
    model = starter.model
    if not isinstance(model, str):
        model = textwrap.indent(f"model: {json.dumps(model, ensure_ascii=False, indent=2)},", "  ")
    return _CONFIG.substitute(
        reader="\n".join(f"    {key}: {value}," for key, value in reader.items()),
        path=path,
        model=model,
        batch_size=32 if size > _SMALL_FILE else 8,
        metric=starter.validation_metric,
    )


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
