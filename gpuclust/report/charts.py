"""The geometry of the page's charts. The browser sets all text, so any script shows in its own fonts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gpuclust.report.count import CountNotes
from gpuclust.report.layout import FRAME, Map
from gpuclust.report.profile import Measure, measure_entries, strength
from gpuclust.report.words import number

if TYPE_CHECKING:
    from gpuclust.report.clusters import Cluster
    from gpuclust.report.explanation import Report

_OUTLINE_CELL, _BLUR_CELL = 16, 14
_MOST_TICKS = 14
_WIDEST_WITHOUT_LAND = 8  # degrees; the coasts are too coarse for less
_MOST_CLUSTERS, _MOST_LINES, _MOST_LEVELS = 30, 120, 8
_SHADES, _FULL_SHIFT = 5, 1.25


@dataclass(frozen=True)
class MapDrawing:
    dot: float
    paths: dict[int, str]  # the dots of each cluster, the label -1 first
    outline: str  # a coarse copy of all dots, behind each cluster's small map
    box: tuple[int, ...]  # around the dots: left, top, width, height


def map_drawing(chart: Map, *, is_blurred: bool) -> MapDrawing:
    """A blurred map has one dot for each cell of a coarse grid, in the colour of the commonest cluster there."""
    points, labels = chart.points * [1, -1] + [0, FRAME[1]], chart.labels
    dot = round(float(np.clip(300 / np.sqrt(len(points)), 3.6, 10)), 1)
    if is_blurred:
        cells, times = np.unique(np.column_stack([blurred(points), labels]), axis=0, return_counts=True)
        cells = cells[np.argsort(-times, kind="stable")]
        cells = cells[np.unique(cells[:, :2], axis=0, return_index=True)[1]]
        points, labels, dot = cells[:, :2], cells[:, 2].astype(np.int64), _BLUR_CELL - 2
    points = np.rint(points).astype(np.int64)
    paths = {label: _dots(points[labels == label]) for label in np.unique(labels).tolist()}
    outline = _dots(points[np.unique(points // _OUTLINE_CELL @ [1, FRAME[0]], return_index=True)[1]])
    return MapDrawing(
        dot, paths, outline, (*(points.min(axis=0) - 30).tolist(), *(np.ptp(points, axis=0) + 60).tolist())
    )


def blurred(points: np.ndarray) -> np.ndarray:
    return (points // _BLUR_CELL + 0.5) * _BLUR_CELL


def _dots(points: np.ndarray) -> str:
    """Strokes of no length, which round caps turn into dots: a tenth of the bytes of circles."""
    return "".join(f"M{x} {y}h0" for x, y in points.tolist())


@dataclass(frozen=True)
class EarthDrawing:
    land: str  # the transform of the coasts; empty where they are left out
    meridians: list[tuple[float, str]]  # x and name
    parallels: list[tuple[float, str]]


def earth_drawing(chart: Map) -> EarthDrawing:
    low, high = -chart.offset / chart.scale, (FRAME - chart.offset) / chart.scale
    lines = []
    for axis, signs in enumerate(("EW", "NS")):
        step = next(
            (s for p in range(-9, 1) for s in 10.0**p * np.array([1, 2, 5, 10]) if s * 9 > (high - low)[axis]), 30
        )
        degrees = np.arange(np.ceil(low[axis] / step), high[axis] / step) * step
        degrees = degrees[(abs(degrees) <= 90) | (axis == 0)]
        places = degrees * chart.scale[axis] + chart.offset[axis]
        names = [f"{number(abs(d), step)}°{signs[d < 0]}" for d in ((degrees + 180) % 360 - 180).round(9).tolist()]
        lines.append(list(zip((FRAME[1] - places if axis else places).tolist(), names, strict=True)))
    (across, up), (x, y) = chart.scale / 20, chart.offset
    land = f"matrix({across} 0 0 {-up} {x} {FRAME[1] - y})" if (high - low).max() > _WIDEST_WITHOUT_LAND else ""
    return EarthDrawing(land, *lines)


def count_points(notes: CountNotes) -> list[tuple[int, float, float, bool]]:
    """Each count, its place as shares of the plot's width and height, and whether there is room to name it."""
    heights = (notes.scores - notes.scores.min()) / (np.ptp(notes.scores) or 1)
    every = -(-notes.counts.size // _MOST_TICKS)
    chosen = int(np.searchsorted(notes.counts, notes.count))
    return [
        (count, (place + 0.5) / notes.counts.size, height, (place - chosen) % every == 0)
        for place, (count, height) in enumerate(zip(notes.counts.tolist(), heights.tolist(), strict=True))
    ]


@dataclass(frozen=True)
class HeatMap:
    clusters: list[Cluster]
    slots: list[int]  # their numbers, then -1 if the outliers are shown
    described: list[list[Measure]]  # the lines of each column
    clustered: list[list[Measure]]
    is_whole: bool

    @staticmethod
    def shade(measure: Measure, slot: int) -> int:
        """0 where the figure itself does not lean the way that the cluster's ranks do."""
        shift = 0 if measure.shifts is None else measure.shifts[slot]
        leans = np.sign(shift) * np.sign(measure.values[slot] - measure.overall) > 0
        return round(np.clip(shift / _FULL_SHIFT, -1, 1) * _SHADES) if leans else 0


def heat_map(report: Report, clusters: list[Cluster], with_outliers: bool) -> HeatMap:
    """The columns that differ most come first."""
    shown = clusters[:_MOST_CLUSTERS]
    if report.dataset.kind == "table":
        clustered = sorted(report.measures, key=lambda measures: -strength(measures, report.shares))
    else:
        clustered = [[measure] for measure in measure_entries(report.sample, report.sizes.size, shown)]
    groups: list[list[Measure]] = []
    for measures in report.described + clustered:
        if sum(map(len, groups)) < _MOST_LINES:
            telling = sorted(measures, key=lambda measure: -strength([measure], report.shares))[:_MOST_LEVELS]
            groups.append([measure for measure in measures if any(measure is each for each in telling)])
    is_whole = len(shown) == np.count_nonzero(report.sizes)
    is_whole &= sum(map(len, groups)) == sum(map(len, report.described + clustered))
    slots, first = [cluster.number for cluster in shown] + [-1] * with_outliers, len(report.described)
    return HeatMap(shown, slots, groups[:first], groups[first:], bool(is_whole))
