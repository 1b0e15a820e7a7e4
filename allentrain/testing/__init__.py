"""Checks for users' own components."""

from allentrain.testing.cases import AllenNlpTestCase, ModelTestCase
from allentrain.testing.helpers import assert_metrics_values, multi_device, requires_gpu, requires_multi_gpu
from allentrain.testing.resume import assert_resumes_exactly, assert_same, repeatable_metrics

__all__ = [
    "AllenNlpTestCase",
    "ModelTestCase",
    "assert_metrics_values",
    "assert_resumes_exactly",
    "assert_same",
    "multi_device",
    "repeatable_metrics",
    "requires_gpu",
    "requires_multi_gpu",
]
