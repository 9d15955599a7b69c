"""Cluster descriptions, plots and the HTML report."""
