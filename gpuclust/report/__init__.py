"""Cluster descriptions, plots and the HTML report."""

from gpuclust.report.explanation import Report, explain

__all__ = ["Report", "explain"]
