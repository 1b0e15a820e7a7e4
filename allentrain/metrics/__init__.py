"""Metrics that accumulate over batches."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.metrics.accuracy import BooleanAccuracy, CategoricalAccuracy, SequenceAccuracy, UnigramRecall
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
    from allentrain.metrics.regression import (
        Auc,
        Covariance,
        MeanAbsoluteError,
        PearsonCorrelation,
        SpearmanCorrelation,
    )
    from allentrain.tasks.parsing.metrics import AttachmentScores
    from allentrain.tasks.question_answering.metrics import SquadEmAndF1
    from allentrain.tasks.retrieval.metrics import Ranking
    from allentrain.tasks.tagging.metrics import SpanBasedF1Measure
    from allentrain.tasks.vector_generation.metrics import Moments
else:
    __getattr__ = imported_on_demand(__name__)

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
