"""The parts of an instance."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.fields.field import DataArray, Field, SequenceField
    from allentrain.data.fields.id_fields import NamespaceSwappingField, TransformerTextField
    from allentrain.data.fields.label_fields import LabelField, SequenceLabelField
    from allentrain.data.fields.list_field import ListField
    from allentrain.data.fields.metadata_field import FlagField, MetadataField
    from allentrain.data.fields.multi_label_field import MultiLabelField
    from allentrain.data.fields.position_fields import AdjacencyField, IndexField, SpanField
    from allentrain.data.fields.tensor_field import ArrayField, TensorField
    from allentrain.data.fields.text_field import TextField, TextFieldTensors
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "AdjacencyField",
    "ArrayField",
    "DataArray",
    "Field",
    "FlagField",
    "IndexField",
    "LabelField",
    "ListField",
    "MetadataField",
    "MultiLabelField",
    "NamespaceSwappingField",
    "SequenceField",
    "SequenceLabelField",
    "SpanField",
    "TensorField",
    "TextField",
    "TextFieldTensors",
    "TransformerTextField",
]
