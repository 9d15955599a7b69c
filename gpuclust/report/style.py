"""Colours, and where cluster names go on the map: shared by the HTML page and the notebook plots."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from gpuclust.report.clusters import Cluster
from gpuclust.report.layout import Map
from gpuclust.report.words import shortened

PALETTE = (
    *("#3b6fd4", "#ee8422", "#22a06b", "#dc4150", "#8a5cd0", "#17a5bd", "#d45aa8", "#96682f", "#86a316"),
    *("#27397e", "#c9a00a", "#0b6b63", "#9c2450", "#6f9be8", "#ee7f6d", "#56317f", "#5fb98a", "#5d7186"),
)
NO_CLUSTER = "#b4bac4"
_MOST_TAGS = 40
_TAG_HEIGHT, _LETTER_WIDTH = 0.034, 0.0125  # as shares of the map's longer side


def color(cluster: int) -> str:
    return NO_CLUSTER if cluster < 0 else PALETTE[cluster % len(PALETTE)]


@dataclass(frozen=True)
class Tag:
    cluster: int
    x: float
    y: float
    caption: str  # goes under the number; empty where there is no room


def map_tags(chart: Map, clusters: Sequence[Cluster]) -> list[Tag]:
    """A number for each of the largest clusters, and a caption wherever it covers no other tag."""
    taken: list[tuple[float, float, float]] = []

    def claim(x: float, y: float, width: float) -> bool:
        free = all(abs(x - a) >= (width + w) / 2 or abs(y - b) >= _TAG_HEIGHT * 0.99 for a, b, w in taken)
        if free:
            taken.append((x, y, width))
        return free

    placed = []
    for cluster in clusters[:_MOST_TAGS]:
        if (anchor := chart.anchor(cluster.number)) is None:
            continue
        x, y = anchor.tolist()
        for step in (0, 1, -1):
            if claim(x + step * _TAG_HEIGHT, y, _TAG_HEIGHT):
                placed.append((cluster, x + step * _TAG_HEIGHT, y))
                break
    tags = []
    for cluster, x, y in placed:
        caption = _caption(cluster.name)
        width = _LETTER_WIDTH * (1 + sum(map(_letter_widths, caption)))
        tags.append(Tag(cluster.number, x, y, caption if claim(x, y - _TAG_HEIGHT, width) else ""))
    return tags


def _letter_widths(letter: str) -> float:
    return 1.6 if unicodedata.east_asian_width(letter) in "WF" else 1.2 if letter.isupper() else 1


def _caption(name: str, length: int = 24) -> str:
    parts = name.partition("; of those")[0].split(", ")
    if len(pair := ", ".join(parts[:2])) <= length:
        return pair
    if parts[0].startswith("mixed: "):
        return "mixed"
    if parts[0].startswith("/") and len(parts[0]) > length:  # an address says most at its end
        return "…" + parts[0][1 - length :]
    return shortened(parts[0], length)
