"""Fuzzy c-means models."""

from dataclasses import replace
from typing import Any

from gpuclust.persistence.schemas import Kind, Migrations, Stored, clusterer

_SHAPES = {
    **dict.fromkeys(("cluster_centers_", "_centers"), "clusters columns"),
    **{"_numbers": "clusters", "_space.exponent": "", "m_": ""},
}


def _without_rows(model: Any) -> dict[str, Any]:
    """First centres are often rows of the input."""
    return {} if isinstance(model.init, str) else {"init": model.cluster_centers_}


def _frame_becomes_space(stored: Stored) -> None:
    stored.kind = "space"


def _rename_frame(stored: Stored) -> None:
    stored.state["_space"] = stored.state.pop("_frame")


KINDS = {name: replace(kind, saved_parameters=_without_rows) for name, kind in clusterer("fuzzy", _SHAPES).items()}
KINDS["fuzzy-memory-cells"] = Kind("gpuclust.fuzzy.memory:MemoryCells", {"mass": "cells"})
FROM_VERSION_1: Migrations = {"fuzzy-frame": _frame_becomes_space, "fuzzy-c-means": _rename_frame}
