"""Turns files into instances."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.dataset_readers.dataset_reader import DatasetReader
    from allentrain.data.dataset_readers.domains import TwoDomainsReader
    from allentrain.data.dataset_readers.interleaving import InterleavingDatasetReader
    from allentrain.data.dataset_readers.many_files import ShardedDatasetReader
    from allentrain.data.dataset_readers.record_reader import RecordReader, RolesReader
    from allentrain.data.dataset_readers.subset import InputShareReader, ShareReader
    from allentrain.tasks.classification.readers import CsvReader, ParquetReader, TextClassificationJsonReader
    from allentrain.tasks.classification.sst_reader import SstReader
    from allentrain.tasks.language_modeling.readers import LanguageModelingReader
    from allentrain.tasks.pairs.readers import SnliReader
    from allentrain.tasks.parsing.readers import UniversalDependenciesDatasetReader
    from allentrain.tasks.question_answering.readers import TransformerSquadReader
    from allentrain.tasks.retrieval.readers import RetrievalCsvReader, RetrievalJsonReader
    from allentrain.tasks.seq2seq.readers import Seq2SeqDatasetReader
    from allentrain.tasks.tagging.conll_readers import Conll2000DatasetReader, Conll2003DatasetReader, ConllReader
    from allentrain.tasks.tagging.readers import SequenceTaggingDatasetReader
    from allentrain.tasks.vector_generation.readers import VectorsReader
else:
    __getattr__ = imported_on_demand(__name__)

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
    "RolesReader",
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
