"""Scores an archive on data."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from allentrain import distributed
from allentrain.common.file_utils import PathOrUrl, write_atomically
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.common.util import sanitize
from allentrain.data import DataLoader, DatasetReader, Instance
from allentrain.data.dataset_readers.record_reader import refuses_similar_labels, with_encoding
from allentrain.data.scoring_vocabulary import ScoringVocabulary
from allentrain.data.task import Task
from allentrain.data.vocabulary import count_vocab_items
from allentrain.data.word_vectors import read_words
from allentrain.evaluation import Metrics, evaluate
from allentrain.evaluation.bootstrap import bootstrap_intervals
from allentrain.experiments.inheritance import word_lists
from allentrain.experiments.runs.output_guard import check_outputs
from allentrain.experiments.scoring.held_out import HeldOut
from allentrain.experiments.scoring.loaders import loader_for
from allentrain.experiments.splits.in_memory import in_temporary_files
from allentrain.models import Archive
from allentrain.nn.randomness import seeded


def reader_for(archive: Archive, held_out: bool = False, reader: DatasetReader | None = None) -> DatasetReader:
    """The archive's reader. With `held_out`, it reads only what `validation_split` kept out of the training file."""
    reader = reader or archive.validation_dataset_reader
    return HeldOut(archive.for_encoding(None)).reader(with_encoding(reader, None)) if held_out else reader


@one_version_of_each_url()
def evaluate_archive(
    archive: Archive,
    data_path: Any,
    *,
    batch_size: int | None = None,
    held_out: bool = False,
    batch_weight_key: str | None = None,
    predictions_output_file: PathOrUrl | None = None,
    embedding_sources: Mapping[str, str] | None = None,
    bootstrap: int | None = None,
    top_k: int | None = None,
    raw_outputs: bool = False,
) -> Metrics:
    """Scores every instance, in batches as the validation made them or of `batch_size`.

    Each line of the predictions file also has the `input` and the `gold` answer. With `bootstrap` resamples, the
    result has each metric's `confidence_intervals`.
    With `embedding_sources`, new words get vectors: from the file under their embedding's name, or else its own.
    """
    data_path = in_temporary_files(data_path, archive.validation_dataset_reader)
    check_outputs([predictions_output_file], [data_path], makes_folders=True)
    reader = reader_for(archive, held_out)
    loader = loader_for(archive, reader, data_path, batch_size)
    if embedding_sources is not None:
        _add_new_words(archive, loader)
        with seeded(0):
            archive.model.extend_embedder_vocab(embedding_sources)
    allows_similar_labels = not refuses_similar_labels(archive.validation_dataset_reader)
    vocab = ScoringVocabulary(archive.model.vocab, archive.model.scores_unseen_label, allows_similar_labels)
    loader.index_with(vocab)
    with TemporaryDirectory() as folder:
        predictions = predictions_output_file and Path(folder) / "predictions.jsonl"
        metrics = evaluate(
            archive.model,
            loader,
            None,
            batch_weight_key,
            predictions_output_file=predictions,
            top_k=top_k,
            raw_outputs=raw_outputs,
        )
        if predictions_output_file and predictions and distributed.is_primary():
            instances = reader.read(data_path) if loader.is_sharded else loader.iter_instances()
            task = Task.of(archive.validation_dataset_reader, archive.model)
            _write_examples(task, instances, Path(predictions), Path(predictions_output_file))
    if bootstrap is not None:
        singly = loader_for(archive, reader, data_path, batch_size=1)
        singly.index_with(vocab)
        metrics["confidence_intervals"] = bootstrap_intervals(archive.model, singly, bootstrap)
    return metrics


def _add_new_words(archive: Archive, loader: DataLoader) -> None:
    vocab, files = archive.model.vocab, word_lists(archive.config.params)
    for namespace, counts in count_vocab_items([loader]).items():
        if vocab.is_padded(namespace):
            allowed = set(read_words(files[namespace]) if namespace in files else counts)
            vocab.add_tokens_to_namespace((word for word in counts if word in allowed), namespace)


def _write_examples(task: Task, instances: Iterable[Instance], predictions: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with predictions.open() as lines, write_atomically(target) as temporary, temporary.open("w") as file:
        for instance, line in zip(instances, lines, strict=True):
            known = sanitize({"input": task.input_of(instance), "gold": task.gold_of(instance)})
            file.write(json.dumps(known | json.loads(line)) + "\n")
