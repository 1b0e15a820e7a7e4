"""Scores an archive on data."""

from collections.abc import Mapping
from typing import Any

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.registrable import imports_forbidden
from allentrain.data import DataLoader, DatasetReader
from allentrain.data.dataset_readers import ShareReader
from allentrain.data.vocabulary import count_vocab_items
from allentrain.evaluation import Metrics, evaluate
from allentrain.experiments.splits import DEFAULT_SPLIT_SEED
from allentrain.models import Archive
from allentrain.nn.randomness import seeded


def reader_for(archive: Archive, held_out: bool = False, reader: DatasetReader | None = None) -> DatasetReader:
    """The archive's reader. With `held_out`, it reads only what `validation_split` kept out of the training file."""
    reader = reader or archive.validation_dataset_reader
    if not held_out:
        return reader
    if archive.config.get("validation_split") is None:
        raise ConfigurationError("--held-out needs a model that was trained with validation_split.")
    return ShareReader(
        reader, archive.config["validation_split"], archive.config.get("validation_split_seed", DEFAULT_SPLIT_SEED)
    )


def evaluate_archive(
    archive: Archive,
    data_path: Any,
    *,
    batch_size: int | None = None,
    held_out: bool = False,
    batch_weight_key: str | None = None,
    predictions_output_file: PathOrUrl | None = None,
    embedding_sources: Mapping[str, str] | None = None,
) -> Metrics:
    """Scores every instance, in batches as the validation made them or of `batch_size`.

    With `embedding_sources`, new words get vectors: from the file under their embedding's name, or else at random.
    """
    key = "validation_data_loader" if archive.config.get("validation_data_loader") else "data_loader"
    params = archive.config[key].duplicate()
    if batch_size is not None:
        params = _with_batch_size(params, batch_size)
    with imports_forbidden():
        loader = DataLoader.from_params(params, reader=reader_for(archive, held_out), data_path=data_path)
    if embedding_sources is not None:
        vocab = archive.model.vocab
        for namespace, counts in count_vocab_items([loader]).items():
            vocab.add_tokens_to_namespace(counts if vocab.is_padded(namespace) else (), namespace)
        with seeded(0):
            archive.model.extend_embedder_vocab(embedding_sources)
    loader.index_with(archive.model.vocab)
    return evaluate(archive.model, loader, None, batch_weight_key, predictions_output_file=predictions_output_file)


def _with_batch_size(loader: Params, batch_size: int) -> Params:
    if loader.get("batch_sampler") is not None:
        loader["batch_sampler"] = {"type": "bucket", "batch_size": batch_size}
    elif isinstance(loader.get("scheduler"), Params):
        loader["scheduler"]["batch_size"] = batch_size
    else:
        loader["batch_size"] = batch_size
    return loader
