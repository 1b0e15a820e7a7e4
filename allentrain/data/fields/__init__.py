"""The parts of an instance."""

from allentrain.data.fields.field import Field, SequenceField
from allentrain.data.fields.label_fields import LabelField, SequenceLabelField
from allentrain.data.fields.list_field import ListField
from allentrain.data.fields.metadata_field import MetadataField
from allentrain.data.fields.multi_label_field import MultiLabelField
from allentrain.data.fields.tensor_field import ArrayField, TensorField
from allentrain.data.fields.text_field import TextField, TextFieldTensors

__all__ = [
    "ArrayField",
    "Field",
    "LabelField",
    "ListField",
    "MetadataField",
    "MultiLabelField",
    "SequenceField",
    "SequenceLabelField",
    "TensorField",
    "TextField",
    "TextFieldTensors",
]
