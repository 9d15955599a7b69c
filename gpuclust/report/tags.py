"""The clusters' names on the map: whole, off the dots, and tied to their cluster by a line.

The page's script places them again, by the same rule, whenever the view changes.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuclust.report.layout import FRAME

# In the units of FRAME.
CELL, BADGE, LINE, LONGEST_TIE = 10, 28, 17, 260
_LETTER, _LONGEST_LINE = 8.7, 230
MOST_TAGS = 24
_MOST_LINES, _FEW_CLUSTERS = 5, 12


@dataclass(frozen=True)
class Tag:
    cluster: int
    anchor: tuple[float, float]  # a dot in the thick of the cluster
    lines: tuple[str, ...]
    width: float
    height: float
    center: tuple[float, float] = (0, 0)

    @property
    def is_mirrored(self) -> bool:
        """The number stands on the side that faces the cluster."""
        return self.anchor[0] > self.center[0]

    @property
    def badge(self) -> tuple[float, float]:
        return self.center[0] + (self.width - BADGE) / 2 * (1 if self.is_mirrored else -1), self.center[1]

    @property
    def text_x(self) -> float:
        return self.badge[0] + (BADGE / 2 + 2) * (-1 if self.is_mirrored else 1)


def make_tags(points: np.ndarray, labels: np.ndarray, names: Mapping[int, str]) -> list[Tag]:
    """A tag, not yet placed, for each named cluster that has a dot."""
    tags, is_brief = [], labels.max() >= _FEW_CLUSTERS
    for cluster, name in names.items():
        if len(own := points[labels == cluster]):
            own = own[:: len(own) // 200 + 1]
            anchor = own[np.sqrt(np.linalg.norm(own[:, None] - own, axis=2)).sum(axis=1).argmin()]
            lines = _wrapped(name, is_brief)
            width = BADGE + max(map(_width, lines), default=0) + 4 * bool(lines)
            tags.append(
                Tag(cluster, tuple(anchor.round(1).tolist()), lines, round(width), max(LINE * len(lines), BADGE))
            )
    return tags


def place_tags(points: np.ndarray, tags: Sequence[Tag]) -> list[Tag]:
    """Each of the first tags, in the free space nearest to its cluster. Where none is near, its number alone."""
    is_taken = np.zeros(FRAME // CELL, bool)
    for nudge in ([-4, -4], [-4, 4], [4, -4], [4, 4]):  # a dot has a size
        is_taken[*((points + nudge) // CELL).astype(np.int64).T] = True
    placed = []
    for tag in tags[:MOST_TAGS]:
        if own := _claim(is_taken, tag) or _claim(is_taken, replace(tag, lines=(), width=BADGE, height=BADGE)):
            placed.append(own)
    return placed[::-1]  # in drawing order, so that no line crosses over an earlier name


def _claim(is_taken: np.ndarray, tag: Tag) -> Tag | None:
    w, h = np.ceil(np.array([tag.width, tag.height]) / CELL).astype(np.int64)
    sums = np.pad(is_taken.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    free = np.argwhere(sums[w:, h:] - sums[:-w, h:] - sums[w:, :-h] + sums[:-w, :-h] == 0)
    centers = (free + np.array([w, h]) / 2) * CELL
    gaps = np.hypot(*(abs(centers - tag.anchor) - [(tag.width - BADGE) / 2, 0]).T)
    if gaps.min(initial=np.inf) > LONGEST_TIE:
        return None
    i, j = free[gaps.argmin()]
    is_taken[i : i + w, j : j + h] = True
    return replace(tag, center=tuple(centers[gaps.argmin()].tolist()))


def _wrapped(name: str, is_brief: bool) -> tuple[str, ...]:
    """The name in lines, with no word cut. A crowded map shows its first parts, and a huge name is left to the list."""
    parts = name.partition("; of those")[0].split(", ") if is_brief else name.split(", ")
    if is_brief:
        parts = parts[: 2 if _width(", ".join(parts[:2])) <= _LONGEST_LINE * 0.75 else 1]
    lines: list[str] = []
    for part in [*(f"{part}, " for part in parts[:-1]), parts[-1]]:
        for word in [part] if _width(part) <= _LONGEST_LINE else re.split(r"(?<=\w[/_-])|(?<= )", part):
            if lines and _width(lines[-1] + word) <= _LONGEST_LINE:
                lines[-1] += word
            elif word:
                lines.append(word)
    fits = len(lines) <= _MOST_LINES and max(map(_width, lines), default=0) <= 1.5 * _LONGEST_LINE
    return tuple(line.strip() for line in lines) if fits else ()


def _width(text: str) -> float:
    return _LETTER * sum(
        1.62 if unicodedata.east_asian_width(letter) in "WF" else 1.3 if letter.isupper() or letter in "mw" else 1
        for letter in text.strip()
    )
