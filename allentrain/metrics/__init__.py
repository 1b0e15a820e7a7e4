"""Metrics that accumulate over batches."""

from allentrain.metrics.accuracy import BooleanAccuracy, CategoricalAccuracy, SequenceAccuracy, UnigramRecall
from allentrain.metrics.answers import SquadEmAndF1
from allentrain.metrics.attachment import AttachmentScores
from allentrain.metrics.average import Average, Entropy, WeightedMeans
from allentrain.metrics.fbeta import (
    F1Measure,
    F1MultiLabelMeasure,
    FBetaMeasure,
    FBetaMultiLabelMeasure,
    FBetaVerboseMeasure,
)
from allentrain.metrics.generation import BLEU, ROUGE, Perplexity
from allentrain.metrics.metric import Metric
from allentrain.metrics.metric_set import MetricSet
from allentrain.metrics.moments import Moments
from allentrain.metrics.ranking import Ranking
from allentrain.metrics.regression import Auc, Covariance, MeanAbsoluteError, PearsonCorrelation, SpearmanCorrelation
from allentrain.metrics.span_f1 import SpanBasedF1Measure

__all__ = [
    "BLEU",
    "ROUGE",
    "AttachmentScores",
    "Auc",
    "Average",
    "BooleanAccuracy",
    "CategoricalAccuracy",
    "Covariance",
    "Entropy",
    "F1Measure",
    "F1MultiLabelMeasure",
    "FBetaMeasure",
    "FBetaMultiLabelMeasure",
    "FBetaVerboseMeasure",
    "MeanAbsoluteError",
    "Metric",
    "MetricSet",
    "Moments",
    "PearsonCorrelation",
    "Perplexity",
    "Ranking",
    "SequenceAccuracy",
    "SpanBasedF1Measure",
    "SpearmanCorrelation",
    "SquadEmAndF1",
    "UnigramRecall",
    "WeightedMeans",
]
