"""Text in, JSON out."""

from allentrain.predictors.builtin import SentenceTaggerPredictor, TextClassifierPredictor
from allentrain.predictors.multitask import MultiTaskPredictor
from allentrain.predictors.predictor import Predictor
from allentrain.predictors.retrieval import RetrievalPredictor
from allentrain.predictors.streaming import predict_file

__all__ = [
    "MultiTaskPredictor",
    "Predictor",
    "RetrievalPredictor",
    "SentenceTaggerPredictor",
    "TextClassifierPredictor",
    "predict_file",
]
