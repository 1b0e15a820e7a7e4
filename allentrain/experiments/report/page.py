"""Gathers what the page shows, and writes it."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2

from allentrain.archives.file_names import ARCHIVE_NAME
from allentrain.archives.further_training import starting_from
from allentrain.common import JsonDict
from allentrain.common.checks import AllentrainError, DataError
from allentrain.common.file_utils import PathOrUrl, write_atomically
from allentrain.common.files.digests import data_digest
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.data.task import Task
from allentrain.experiments.comparison import differing_keys
from allentrain.experiments.report.charts import charts, color_of
from allentrain.experiments.report.mistakes import Analysis, analyse
from allentrain.experiments.runs.output_guard import check_outputs, files_named_in
from allentrain.experiments.runs.reading import Run, find_runs, score_names
from allentrain.experiments.scoring.evaluation import evaluate_archive
from allentrain.experiments.split_names import TEST, TRAIN, VALIDATION
from allentrain.models import archive_model, load_archive
from allentrain.training.checkpoints.checkpointer import CHECKPOINTS_NAME
from allentrain.training.checkpoints.state_files import read_state

logger = logging.getLogger(__name__)

REPORT_NAME = "report.html"


@one_version_of_each_url()
def write_report(
    folders: Sequence[PathOrUrl], output_file: PathOrUrl | None = None, data_path: Any = None, cuda_device: int = -1
) -> Path:
    """Overlays all the runs' curves, and shows the first run's mistakes on `data_path` or on its validation data."""
    runs = find_runs(folders)
    target = Path(output_file or Path(folders[0]) / REPORT_NAME)
    check_outputs([target], [data_path, *(files_named_in(run.config) for run in runs)])
    try:
        analysis = _analysis(runs[0], data_path, cuda_device)
        gap = "Only classifiers and taggers have scores for each label."
    except (AllentrainError, OSError) as error:
        if data_path is not None:
            raise
        logger.warning(gap := f"The mistakes cannot be shown: {error}")
        analysis = None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("page.html").render(
        runs=runs,
        color_of=color_of,
        scores=_shown_metrics(runs),
        settings=_settings(runs),
        charts=charts(runs),
        phases=list(map(_phases, runs)),
        analysis=analysis,
        gap=gap,
    )
    with write_atomically(target) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
    return target


def _settings(runs: list[Run]) -> list[JsonDict]:
    """The keys that differ, after the identity of any scored data that differs."""
    kinds = [kind for kind in (VALIDATION, TEST) if len({run.data_identity(kind) for run in runs}) > 1]
    identities = [{f"{kind}_data": run.data_identity(kind) for kind in kinds} for run in runs]
    return [data | keys for data, keys in zip(identities, differing_keys(runs), strict=True)]


def _shown_metrics(runs: list[Run]) -> list[str]:
    names = score_names(runs)
    wanted = [*(prefix + name for prefix in ("best_validation_", "test_") for name in names), "best_epoch", "epoch"]
    return [name for name in wanted if any(name in run.metrics for run in runs)]


def _phases(run: Run) -> dict[str, float]:
    return {
        name.removeprefix("seconds_in_"): seconds
        for name, seconds in run.metrics.items()
        if name.startswith("seconds_in_")
    }


def _analysis(run: Run, data_path: Any, cuda_device: int) -> Analysis | None:
    held_out = run.config.get("validation_split") is not None
    is_own_data = data_path is None
    if is_own_data:
        data_path = _validation_data(run, held_out)
    else:  # The training file may be given in its new place.
        held_out = held_out and data_digest(data_path) == run.record.data_sha256.get(TRAIN)
    with TemporaryDirectory() as folder:
        archive = load_archive(_best_so_far(run, Path(folder)), cuda_device)
        if is_own_data:
            archive = archive.for_encoding(None)
        examples = Path(folder) / "examples.jsonl"
        task = Task.of(archive.model, archive.validation_dataset_reader)
        # A mistake needs only the likeliest label.
        shown: dict[str, Any] = {"top_k": 1} if archive.model.count_ranked() else {}
        shown["raw_outputs"] = task.compares_raw_outputs
        evaluate_archive(archive, data_path, held_out=held_out, predictions_output_file=examples, **shown)
        tags = archive.model.vocab.get_token_to_index_vocabulary(getattr(archive.model, "label_namespace", "labels"))
        with examples.open() as lines:
            return analyse(task, map(json.loads, lines), list(tags))


def _validation_data(run: Run, held_out: bool) -> Any:
    data_path = run.config.get("train_data_path" if held_out else "validation_data_path")
    if data_path is None:
        raise DataError("the run has no validation data. Give some with --data.")
    scored = run.record.data_sha256.get(VALIDATION)
    if scored not in (None, data_path, data_digest(data_path)):
        raise DataError("this has changed or moved since the run was scored on it. Give data with --data.", data_path)
    return data_path


def _best_so_far(run: Run, scratch: Path) -> Path:
    if run.is_finished:
        return run.path
    checkpoints = (run.path / CHECKPOINTS_NAME).glob("step_*[0-9]")
    if (latest := max(checkpoints, key=lambda path: int(path.name.removeprefix("step_")), default=None)) is None:
        raise DataError("the run has no checkpoint yet.")
    state = read_state(latest)
    with starting_from(run.config):
        archive_model(run.path, state["parts"]["history"]["best_weights"] or state["weights"], scratch / ARCHIVE_NAME)
    return scratch / ARCHIVE_NAME
