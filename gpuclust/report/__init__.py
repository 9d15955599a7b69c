"""Cluster descriptions, plots and the HTML report."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuclust.report.explanation import Report as Report
    from gpuclust.report.explanation import explain as explain

__all__ = ["Report", "explain"]


def __getattr__(name: str) -> Any:
    # Imported on first use: the commands print through `words`, and must start without scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'gpuclust.report' has no attribute {name!r}")
    from gpuclust.report import explanation

    return getattr(explanation, name)
