"""From files to batches: tokenizers, fields, the vocabulary, readers and loaders."""

from allentrain.data import multitask
from allentrain.data.batch import Batch, TensorDict, allennlp_collate
from allentrain.data.data_loaders import DataLoader
from allentrain.data.dataset_readers import DatasetReader
from allentrain.data.fields import Field, TextFieldTensors
from allentrain.data.instance import Instance
from allentrain.data.retrieval_loader import RetrievalLoader
from allentrain.data.samplers import BatchSampler
from allentrain.data.task_loaders import TaskLoader
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token, Tokenizer
from allentrain.data.vocabulary import Vocabulary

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
    "multitask",
]
