"""Trains an archive's model further, on new data."""

from allentrain.experiments.fine_tuning.continuation import fine_tune

__all__ = ["fine_tune"]
