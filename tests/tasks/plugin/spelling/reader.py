import torch

from allentrain.data import DatasetReader, Instance
from allentrain.data.dataset_readers import RecordReader
from allentrain.data.fields import TensorField, TextField


@DatasetReader.register("spelling")
class SpellingReader(RecordReader):
    """Reads lines such as `teh/the => the`."""

    for_task = "spelling"

    def _parse(self, record, labelled):
        spellings, _, right = record.partition("=>")
        return self.text_to_instance(spellings.strip(), right.strip() if labelled else None)

    def text_to_instance(self, text: str, right: str | None = None):
        first, second = text.split("/")
        fields = {"first": TextField(list(first)), "second": TextField(list(second))}
        if right is not None:
            fields["first_is_right"] = TensorField(torch.tensor(float([second, first].index(right))))
        return Instance(fields)
