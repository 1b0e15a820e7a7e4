"""Metrics that accumulate over batches."""

from allentrain.metrics.accuracy import CategoricalAccuracy
from allentrain.metrics.answers import SquadEmAndF1
from allentrain.metrics.attachment import AttachmentScores
from allentrain.metrics.average import Average, WeightedMeans
from allentrain.metrics.fbeta import F1Measure, FBetaMeasure, FBetaMultiLabelMeasure
from allentrain.metrics.generation import BLEU, ROUGE, Perplexity
from allentrain.metrics.metric import Metric
from allentrain.metrics.metric_set import MetricSet
from allentrain.metrics.moments import Moments
from allentrain.metrics.ranking import Ranking
from allentrain.metrics.regression import MeanAbsoluteError, PearsonCorrelation, SpearmanCorrelation
from allentrain.metrics.span_f1 import SpanBasedF1Measure

__all__ = [
    "BLEU",
    "ROUGE",
    "AttachmentScores",
    "Average",
    "CategoricalAccuracy",
    "F1Measure",
    "FBetaMeasure",
    "FBetaMultiLabelMeasure",
    "MeanAbsoluteError",
    "Metric",
    "MetricSet",
    "Moments",
    "PearsonCorrelation",
    "Perplexity",
    "Ranking",
    "SpanBasedF1Measure",
    "SpearmanCorrelation",
    "SquadEmAndF1",
    "WeightedMeans",
]
