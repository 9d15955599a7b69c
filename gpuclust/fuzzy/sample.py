"""The rows that seeding looks at: distinct, weighted, on the host, and in an order set by their values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.backends.cpu.threads import map_blocks, spans
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows, draw_weighted
from gpuclust.core.space import centered_space
from gpuclust.core.svd import principal_components, singular_directions
from gpuclust.errors import InputError
from gpuclust.fuzzy.points import WeightedPoints

SAMPLE_SIZE, LARGEST_SAMPLE = 8192, 1 << 19
_SKETCH_COLUMNS = 128


@dataclass(frozen=True)
class SeedSample:
    rows: Any  # (s, d) points of the space; CSR if the input is sparse and wide
    points: np.ndarray  # the rows or, if they are wide, their leading principal components
    mass: np.ndarray
    copies: np.ndarray  # how many observations each is: its weight if weights are whole numbers, else its rows

    def __len__(self) -> int:
        return len(self.mass)

    def subset(self, kept: np.ndarray) -> "SeedSample":
        return (
            self
            if kept.all()
            else SeedSample(*(part[kept] for part in (self.rows, self.points, self.mass, self.copies)))
        )

    def on(self, backend: Backend, *, sketched: bool) -> WeightedPoints:
        return WeightedPoints.of(self.points if sketched else self.rows, self.mass, backend)

    @cached_property
    def squared_radii(self) -> np.ndarray:
        """(s,) each row's squared distance from the mean."""
        mean = group_means(self.rows, self.mass, np.zeros(len(self), int))[0]
        return self.on(CPU, sketched=False).nearest(dense(mean))[1]


class Sampler:
    """Draws from the rows that have weight and a place under the metric. `data` holds all the rows."""

    def __init__(self, rows: RowSource, metric: str, weights: Array | None, seed: int) -> None:
        backend, self.placed = rows.workers.backend, rows.placed(metric)
        if self.placed.kept is not None:
            has_place = self.placed.spread(backend.xp.ones(len(self.placed)), 0)
            weights = has_place if weights is None else weights * has_place
        self.rows = rows if weights is None else rows.only(weights > 0)
        if not len(self.rows):
            raise InputError("every row of X is all zeros, so there are no cosine distances")
        self._weights, self._seed = weights, seed
        self._order = draw_rows(self.rows, LARGEST_SAMPLE, seed)
        self.data = WeightedPoints(rows, centered_space(self.rows.read(self._order[:512], CPU), metric), weights)

    def draw(self, size: int, extra: np.ndarray | None = None) -> SeedSample:
        """`size` rows in proportion to weight, or all. The matrix's rows in `extra` join, each for itself."""
        n, whole, kept = len(self.rows), self.data.whole_weights, self.rows.kept
        if n <= size or whole is None:
            numbers = self._order[:size] if size <= LARGEST_SAMPLE else draw_rows(self.rows, size, self._seed)
            numbers = numbers if kept is None else kept[numbers]
            mass, copies = self._own_weights(numbers)
            mass = mass * max(1, n / size)
        else:
            own = whole if kept is None else whole[self.data.backend.arrays.asarray(kept)]
            numbers, copies = draw_weighted(self.rows, size, own, self._seed)
            numbers, mass = numbers if kept is None else kept[numbers], copies * (int(own.sum()) / 2.0**31 / size)
        if extra is not None:
            parts = zip((numbers, mass, copies), (extra, *self._own_weights(extra)), strict=True)
            numbers, mass, copies = (np.append(old[~np.isin(numbers, extra)], new) for old, new in parts)
        return self._distinct(numbers, mass, copies)

    def with_distinct_rows(self, size: int, fewest: int, extra: np.ndarray | None = None) -> SeedSample:
        """A draw, topped up from the rows that it missed until `fewest` differ."""
        sample, found = self.draw(size, extra), 0
        while found < len(sample) < fewest and size < len(self.rows):
            found, missed = len(sample), self.data.farthest(dense(sample.rows), 0, size)
            sample = self.draw(size, extra := missed if extra is None else np.append(extra, missed))
        if len(sample) < fewest:
            raise InputError(
                f"n_clusters is {fewest}, more than the {len(sample)} distinct rows of X (n_samples={len(self.rows)})"
            )
        return sample

    def _own_weights(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ones = np.ones(len(numbers))
        weights = ones if self._weights is None else to_host(self._weights[self.data.backend.arrays.asarray(numbers)])
        return weights / self.data.weight_unit, weights if (weights == np.rint(weights)).all() else ones

    def _distinct(self, numbers: np.ndarray, mass: np.ndarray, copies: np.ndarray) -> SeedSample:
        """Equal rows merge and take their place by value, so a weight of 3 is three copies."""
        rows, space = self.data.rows.read(numbers, CPU), self.data.space
        try:
            space.check(0, rows, CPU)
        except InputError:
            self.data.nearest(np.zeros((1, rows.shape[1])))  # raises with the true row number
            raise
        if sparse.issparse(rows) and rows.shape[1] <= 2 * _SKETCH_COLUMNS:
            rows = rows.toarray()
        distinct = merge_duplicates(space.transform(rows, CPU), CPU)
        points, (mass, copies) = distinct.points, (distinct.weigh(values, CPU) for values in (mass, copies))
        if len(mass) < len(numbers):
            order = draw_rows(RowSource(rows[distinct.first_rows]), len(mass), self._seed)
            points, mass, copies = points[order], mass[order], copies[order]
        return SeedSample(points, sketch(points), mass / mass.max(), copies)


def sketch(rows: Any) -> np.ndarray:
    """Wide rows on their leading principal axes, which for dense ones come from the first few."""
    if rows.shape[1] <= 2 * _SKETCH_COLUMNS:
        return dense(rows) if sparse.issparse(rows) else rows
    if sparse.issparse(rows):
        points = principal_components(rows, _SKETCH_COLUMNS)
    else:
        mean = (first := rows[: 16 * _SKETCH_COLUMNS]).mean(axis=0)
        axes = singular_directions(first - mean, _SKETCH_COLUMNS, steps=1)
        points = np.concatenate(list(map_blocks(lambda some: (rows[some] - mean) @ axes, spans(len(rows), len(first)))))
    return points if points.size else np.zeros((rows.shape[0], 1))


def group_means(rows: Any, mass: np.ndarray, labels: np.ndarray) -> tuple[Any, np.ndarray]:
    """(the weighted mean, the mass) of the host rows with each label in use. Sparse rows give sparse means."""
    labels = np.unique(labels, return_inverse=True)[1]
    totals = np.bincount(labels, mass)
    shares = sparse.csr_array((mass / totals[labels], (labels, np.arange(len(labels)))))
    if sparse.issparse(rows):
        return shares @ rows, totals
    return np.hstack(list(map_blocks(lambda some: shares @ rows[:, some], spans(rows.shape[1], 32)))), totals


def dense(rows: Any) -> np.ndarray:
    return (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64, copy=False)
