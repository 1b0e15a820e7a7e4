"""Text in, JSON out."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.predictors.multitask import MultiTaskPredictor
    from allentrain.predictors.predictor import Predictor
    from allentrain.predictors.streaming import predict_file
    from allentrain.tasks.classification.predictor import TextClassifierPredictor
    from allentrain.tasks.language_modeling.predictor import LanguageModelPredictor
    from allentrain.tasks.parsing.predictor import DependencyParserPredictor
    from allentrain.tasks.question_answering.predictor import TransformerQAPredictor
    from allentrain.tasks.retrieval.predictor import RetrievalPredictor
    from allentrain.tasks.seq2seq.predictor import Seq2SeqPredictor
    from allentrain.tasks.tagging.predictor import SentenceTaggerPredictor
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "DependencyParserPredictor",
    "LanguageModelPredictor",
    "MultiTaskPredictor",
    "Predictor",
    "RetrievalPredictor",
    "SentenceTaggerPredictor",
    "Seq2SeqPredictor",
    "TextClassifierPredictor",
    "TransformerQAPredictor",
    "predict_file",
]
