"""From files to batches: tokenizers, fields, the vocabulary, readers and loaders."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.batch import Batch, TensorDict, allennlp_collate
    from allentrain.data.data_loaders import DataLoader
    from allentrain.data.data_loaders.few_shot import TaskLoader
    from allentrain.data.dataset_readers import DatasetReader
    from allentrain.data.fields import Field, TextFieldTensors
    from allentrain.data.instance import Instance
    from allentrain.data.samplers import BatchSampler
    from allentrain.data.token_indexers import TokenIndexer
    from allentrain.data.tokenizers import Token, Tokenizer
    from allentrain.data.vocabulary import Vocabulary
    from allentrain.tasks.retrieval.loader import RetrievalLoader
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "Batch",
    "BatchSampler",
    "DataLoader",
    "DatasetReader",
    "Field",
    "Instance",
    "RetrievalLoader",
    "TaskLoader",
    "TensorDict",
    "TextFieldTensors",
    "Token",
    "TokenIndexer",
    "Tokenizer",
    "Vocabulary",
    "allennlp_collate",
]
