"""Turns files into instances."""

from allentrain.data.dataset_readers.classification import CsvReader, TextClassificationJsonReader
from allentrain.data.dataset_readers.conll import Conll2000DatasetReader, Conll2003DatasetReader, ConllReader
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.domains import TwoDomainsReader
from allentrain.data.dataset_readers.interleaving import InterleavingDatasetReader
from allentrain.data.dataset_readers.language_modeling import LanguageModelingReader
from allentrain.data.dataset_readers.parquet import ParquetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.dataset_readers.retrieval import RetrievalCsvReader, RetrievalJsonReader
from allentrain.data.dataset_readers.seq2seq import Seq2SeqDatasetReader
from allentrain.data.dataset_readers.sharded import ShardedDatasetReader
from allentrain.data.dataset_readers.share import InputShareReader, ShareReader
from allentrain.data.dataset_readers.snli import SnliReader
from allentrain.data.dataset_readers.squad import TransformerSquadReader
from allentrain.data.dataset_readers.sst import SstReader
from allentrain.data.dataset_readers.tagging import SequenceTaggingDatasetReader
from allentrain.data.dataset_readers.universal_dependencies import UniversalDependenciesDatasetReader
from allentrain.data.dataset_readers.vectors import VectorsReader

__all__ = [
    "Conll2000DatasetReader",
    "Conll2003DatasetReader",
    "ConllReader",
    "CsvReader",
    "DatasetReader",
    "InputShareReader",
    "InterleavingDatasetReader",
    "LanguageModelingReader",
    "ParquetReader",
    "RecordReader",
    "RetrievalCsvReader",
    "RetrievalJsonReader",
    "Seq2SeqDatasetReader",
    "SequenceTaggingDatasetReader",
    "ShardedDatasetReader",
    "ShareReader",
    "SnliReader",
    "SstReader",
    "TextClassificationJsonReader",
    "TransformerSquadReader",
    "TwoDomainsReader",
    "UniversalDependenciesDatasetReader",
    "VectorsReader",
]
