"""For the speed benchmark."""

from typing import Any

from gpuclust.backends import Backend
from gpuclust.core.jobs import Workers
from gpuclust.core.rows import RowSource
from gpuclust.core.space import Space
from gpuclust.fuzzy.points import WeightedPoints


def open_rows(source: Any, metric: str, backend: Backend) -> Any:
    points: Any = WeightedPoints(RowSource(source, Workers(backend)), Space(metric))
    points.frame = points.space
    return points
