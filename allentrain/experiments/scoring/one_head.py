"""One head of a multitask archive."""

from allentrain.common.checks import ConfigurationError
from allentrain.data import DatasetReader
from allentrain.data.multitask import MultiTaskDatasetReader
from allentrain.models import Archive
from allentrain.models.multitask import MultiTaskModel


def with_only_head(archive: Archive, name: str) -> Archive:
    """Drops from the archive's model all but that head, or that task's heads. The result has only their readers."""
    model = archive.model
    if not isinstance(model, MultiTaskModel):
        raise ConfigurationError(f"--multitask-head needs a multitask model, not a {type(model).__name__}.")
    model.keep_only(name)

    def narrowed(reader: DatasetReader) -> DatasetReader:
        return reader.only(model.task_heads) if isinstance(reader, MultiTaskDatasetReader) else reader

    return archive._replace(
        dataset_reader=narrowed(archive.dataset_reader),
        validation_dataset_reader=narrowed(archive.validation_dataset_reader),
    )
