"""The geometry of the page's SVG charts. The browser sets all text, so any script shows in its own fonts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.report.layout import Map

MAP_SIDE = 1000
_OUTLINE_CELL = 22
_MOST_TICKS = 13


@dataclass(frozen=True)
class MapDrawing:
    width: int
    height: int
    dot: float
    paths: dict[int, str]  # the dots of each cluster, the label -1 first
    outline: str  # a coarse copy of all dots, behind each cluster's small map


def map_drawing(chart: Map) -> MapDrawing:
    points = np.rint(chart.points * MAP_SIDE).astype(np.int64)
    width, height = points.max(axis=0).tolist()
    points[:, 1] = height - points[:, 1]
    paths = {label: _dots(points[chart.labels == label]) for label in np.unique(chart.labels).tolist()}
    cells = np.unique(points // _OUTLINE_CELL, axis=0, return_index=True)[1]
    dot = round(float(np.clip(380 / np.sqrt(len(points)), 5.5, 14)), 1)
    return MapDrawing(width, height, dot, paths, _dots(points[cells]))


def _dots(points: np.ndarray) -> str:
    """Strokes of no length, which round caps turn into dots: a tenth of the bytes of circles."""
    return "".join(f"M{x} {y}h0" for x, y in points.tolist())


@dataclass(frozen=True)
class CurveDrawing:
    """Positions are shares of the plot's width and height, from its lower left."""

    points: list[tuple[int, float, float, float]]  # count, value, x, y
    ticks: list[tuple[int, float]]
    step: float
    top: float


def curve_drawing(curve: Any, chosen: int) -> CurveDrawing:
    finite = np.isfinite(curve.values)
    counts, values = curve.counts[finite], curve.values[finite].clip(0)
    first, last = min(int(curve.counts.min()), chosen), max(int(curve.counts.max()), chosen)
    step, top = 1 / (last - first + 1), float(values.max(initial=0)) or 1
    every = next(s * 10**p for p in range(10) for s in (1, 2, 5) if s * 10**p * step * _MOST_TICKS >= 1)
    ticks = [count for count in range(0, last + 1, every) if count >= first and abs(count - chosen) >= every]
    return CurveDrawing(
        [
            (count, value, (count - first + 0.5) * step, value / top)
            for count, value in zip(counts.tolist(), values.tolist(), strict=True)
        ],
        [(count, (count - first + 0.5) * step) for count in [*ticks, chosen]],
        step,
        top,
    )
