"""Trains a config under many settings."""

from allentrain.experiments.sweep.search import sweep

__all__ = ["sweep"]
