"""Checks for users' own components."""

from allentrain.testing.resume import assert_resumes_exactly, assert_same, repeatable_metrics

__all__ = ["assert_resumes_exactly", "assert_same", "repeatable_metrics"]
