"""Suppression is Ward linkage: the two most alike cells merge, again and again, which gives every level at once."""

from dataclasses import dataclass, field

import numpy as np

from gpuclust.backends import CPU, Backend
from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.graph.agglomeration import Merges, WardLinkage, agglomerate

SETTLED_LEVELS = 80


@dataclass(frozen=True)
class CellHierarchy:
    """The levels of weighted cells."""

    cells: np.ndarray
    mass: np.ndarray
    merges: Merges
    costs: np.ndarray  # entry k - 2: the squared error added from k groups to k - 1, or by a finer merge if more
    settled_sides: dict[int, np.ndarray] = field(default_factory=dict)

    def sides(self, count: int) -> np.ndarray:
        """Each cell's group, when `count` are left."""
        return self.settled_sides[count] if count in self.settled_sides else self.merges.groups(count)

    def settled(self) -> "CellHierarchy":
        """Cells may change sides after each of the last merges, which overlapping clusters need."""
        cells, sides = self.cells - np.average(self.cells, axis=0, weights=self.mass), self.sides(SETTLED_LEVELS)
        by_count, errors = {}, []
        with one_blas_thread():
            for count in range(sides.max() + 1, 0, -1):
                sides, centers, totals = _settle(cells, self.mass, sides)
                by_count[count], offsets = sides, cells - centers[sides]
                errors.append(self.mass @ np.vecdot(offsets, offsets))
                partners, costs = CPU.groups.ward_partners(centers, totals, np.arange(count))
                sides = np.where(sides == costs.argmin(), partners[costs.argmin()], sides)
        costs = np.append(self.merges.costs[: len(cells) - len(errors)], np.diff(errors))
        return CellHierarchy(self.cells, self.mass, self.merges, np.maximum.accumulate(costs.clip(0))[::-1], by_count)


def suppress(cells: np.ndarray, mass: np.ndarray, backend: Backend = CPU) -> CellHierarchy:
    merges = agglomerate(WardLinkage(cells, mass, backend))
    return CellHierarchy(cells, mass, merges, merges.costs[::-1])


def _settle(cells: np.ndarray, mass: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lloyd steps, as long as they gain and no group empties: (each cell's group, the centres, their mass)."""
    sides = (np.cumsum(np.bincount(sides) > 0) - 1)[sides]
    groups, seen = np.arange(sides.max() + 1)[:, None], set()
    while True:
        totals = np.bincount(sides, mass)
        centers = (sides == groups) * mass @ cells / totals[:, None]
        nearest = (np.vecdot(centers, centers) / 2 - cells @ centers.T).argmin(axis=1)
        seen.add(sides.tobytes())
        if nearest.tobytes() in seen or not np.bincount(nearest, minlength=len(groups)).all():
            return sides, centers, totals
        sides = nearest
