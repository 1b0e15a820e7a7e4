"""Beam search, and the parts that steer it."""

from allentrain.nn.beam_search.constraints import Constraint, RepeatedNGramBlockingConstraint
from allentrain.nn.beam_search.samplers import (
    DeterministicSampler,
    GumbelSampler,
    MultinomialSampler,
    Sampler,
    TopKSampler,
    TopPSampler,
)
from allentrain.nn.beam_search.scorers import (
    FinalSequenceScorer,
    LengthNormalizedSequenceLogProbabilityScorer,
    SequenceLogProbabilityScorer,
)
from allentrain.nn.beam_search.search import BeamSearch

__all__ = [
    "BeamSearch",
    "Constraint",
    "DeterministicSampler",
    "FinalSequenceScorer",
    "GumbelSampler",
    "LengthNormalizedSequenceLogProbabilityScorer",
    "MultinomialSampler",
    "RepeatedNGramBlockingConstraint",
    "Sampler",
    "SequenceLogProbabilityScorer",
    "TopKSampler",
    "TopPSampler",
]
