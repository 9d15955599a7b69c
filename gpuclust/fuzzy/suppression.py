"""Suppression is Ward linkage: the two most alike cells merge, again and again, which gives every level at once."""

import numpy as np

from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.graph.agglomeration import WardLinkage, agglomerate

SETTLED_LEVELS = 80


class Hierarchy:
    """The levels of weighted cells. In the last merges cells may change sides, which overlapping clusters need."""

    def __init__(self, cells: np.ndarray, mass: np.ndarray, settled_levels: int = SETTLED_LEVELS) -> None:
        self.merges = agglomerate(WardLinkage(cells, mass))
        self._settled: dict[int, np.ndarray] = {}
        sides, errors = self.merges.groups(settled_levels), []
        cells = cells - np.average(cells, axis=0, weights=mass)
        with one_blas_thread():
            for count in range(sides.max() + 1, 0, -1):
                sides, centers, totals = _settle(cells, mass, sides)
                self._settled[count] = sides
                errors.append(mass @ ((cells - centers[sides]) ** 2).sum(axis=1))
                partners, costs = WardLinkage(centers, totals).best_partners()
                sides = np.where(sides == costs.argmin(), partners[costs.argmin()], sides)
        costs = np.append(self.merges.costs[: len(cells) - len(errors)], np.diff(errors))
        # Entry k - 2 is the squared error added in going from k groups to k - 1, or by a finer merge if that adds more.
        self.costs = np.maximum.accumulate(np.maximum(costs, 0))[::-1]

    def sides(self, count: int) -> np.ndarray:
        """Each cell's group, when `count` are left."""
        return self._settled[count] if count in self._settled else self.merges.groups(count)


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
