"""DBSCAN's neighbourhoods, read from short neighbour lists. Only sample weights can make a list too short."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, count_true, to_host
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.geometry.neighbors import BYTES_PER_PAIR

_PAIRS_AT_ONCE = 1 << 22
_NONE = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Neighborhoods:
    """Of m distinct points, within the squared distance `limit`."""

    limit: float
    row_weights: Array | None  # (n,) float64
    weights: Array  # (m,) float64: the sum of each point's rows
    min_samples: int
    # For some points, on the host: (the rows within the limit of each, as CSR columns; its row starts).
    search: Callable[[np.ndarray], tuple[Array, Array]]
    backend: Backend

    def find_cores(self, lists: Neighbors) -> tuple[Array, Array]:
        """(m,) bool each: the core points, and the others that have neighbours beyond their lists."""
        xp, (m, k) = self.backend.xp, lists.indices.shape
        totals = self.weights.copy()
        for rank in range(min(k, self.min_samples - 1) if self.row_weights is None else k):
            totals += self.weights[lists.indices[:, rank]] * (lists.squared[:, rank] <= self.limit)
        if self.row_weights is None or k == m - 1:
            return totals >= self.min_samples, xp.zeros(m, bool)
        row_weights = to_host(self.row_weights)
        is_open = (lists.squared[:, -1] <= self.limit) & ((totals < self.min_samples) | bool(row_weights.min() < 0))
        for points, rows, starts in self._searched(is_open):
            totals[points] = self.backend.arrays.asarray(np.add.reduceat(row_weights[rows], starts[:-1]))
        return totals >= self.min_samples, is_open & (totals < self.min_samples)

    def with_borders(self, labels: Array, lists: Neighbors, is_open: Array, of_row: Array) -> Array:
        """The core points' `labels`, and for each other point the lowest label among its core neighbours."""
        xp = self.backend.xp
        offers, others = xp.where(labels < 0, np.int32(_NONE), labels), xp.flatnonzero(labels < 0)
        found = offers.copy()
        if lists.indices.size and others.size:
            is_near = lists.squared[others] <= self.limit
            found[others] = xp.where(is_near, offers[lists.indices[others]], np.int32(_NONE)).min(axis=1)
        if count_true(is_open):
            by_row = to_host(offers[of_row])
            for points, rows, starts in self._searched(is_open):
                found[points] = self.backend.arrays.asarray(np.minimum.reduceat(by_row[rows], starts[:-1]))
        return xp.where(found == _NONE, np.int32(-1), found)

    def _searched(self, is_open: Array) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Whole neighbourhoods, a bounded number of pairs at a time. In random order, each batch foretells the next."""
        points = np.random.default_rng(0).permutation(np.flatnonzero(to_host(is_open)))
        budget, size = min(_PAIRS_AT_ONCE, self.backend.arrays.available_bytes() // (8 * BYTES_PER_PAIR)), 1
        while points.size:
            some, points = points[:size], points[size:]
            rows, starts = map(to_host, self.search(some))
            yield some, rows, starts
            size = max(1, min(4 * size, size * budget // len(rows)))
