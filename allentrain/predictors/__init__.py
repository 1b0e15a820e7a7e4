"""Text in, JSON out."""

from allentrain.predictors.builtin import (
    DependencyParserPredictor,
    SentenceTaggerPredictor,
    TextClassifierPredictor,
    TransformerQAPredictor,
)
from allentrain.predictors.generation import LanguageModelPredictor, Seq2SeqPredictor
from allentrain.predictors.multitask import MultiTaskPredictor
from allentrain.predictors.predictor import Predictor
from allentrain.predictors.retrieval import RetrievalPredictor
from allentrain.predictors.streaming import predict_file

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
