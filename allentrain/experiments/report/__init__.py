"""One page about a run, or about several."""

from allentrain.experiments.report.page import write_report

__all__ = ["write_report"]
