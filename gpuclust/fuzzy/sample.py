"""The rows that seeding looks at: distinct, weighted, and in an order set by their values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.core.blocks import by_blocks
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.core.jobs import Workers
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows, draw_weighted
from gpuclust.core.space import centered_space
from gpuclust.core.svd import principal_components, singular_directions
from gpuclust.core.validation import too_few_rows
from gpuclust.errors import InputError
from gpuclust.fuzzy.points import WeightedPoints

SAMPLE_SIZE = 8192
_SKETCH_COLUMNS = 128


@dataclass(frozen=True)
class SeedSample:
    """Vectors lie on `backend`. What has one number for each row is on the host."""

    rows: Any  # (s, d) points of the space; CSR on the host if the input is sparse and wide
    points: Array  # the rows or, if they are wide, their leading principal components
    mass: np.ndarray
    copies: np.ndarray  # how many observations each is: its weight if weights are whole numbers, else its rows
    backend: Backend

    def __len__(self) -> int:
        return len(self.mass)

    def subset(self, is_kept: np.ndarray) -> "SeedSample":
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        points = self.points[kept]
        rows = points if self.rows is self.points else self.rows[kept]
        return replace(self, rows=rows, points=points, mass=self.mass[kept], copies=self.copies[kept])

    @cached_property
    def whole(self) -> WeightedPoints:
        return WeightedPoints.of(self.rows, self.mass, self.backend)

    @cached_property
    def sketched(self) -> WeightedPoints:
        return self.whole if self.rows is self.points else WeightedPoints.of(self.points, self.mass, self.backend)

    def means(self, labels: np.ndarray) -> np.ndarray:
        """Of the whole rows with each label in use, on the host."""
        return dense(group_means(self.rows, self.mass, labels, self.backend)[0])

    @cached_property
    def squared_radii(self) -> np.ndarray:
        """(s,) each row's squared distance from the mean."""
        return self.whole.nearest(self.means(np.zeros(len(self), int)))[1]


class Sampler:
    """Draws from the rows that have weight and a place under the metric. `data` holds all the rows."""

    def __init__(self, rows: RowSource, metric: str, weights: Array | None, seed: int, size: int) -> None:
        """`size` is that of the first draw."""
        backend, self.placed = rows.workers.backend, rows.placed(metric)
        if self.placed.kept is not None:
            has_place = self.placed.spread(backend.xp.ones(len(self.placed)), 0)
            weights = has_place if weights is None else weights * has_place
        self.rows = rows if weights is None else rows.only(weights > 0)
        if not len(self.rows):
            raise InputError("every row of X is all zeros, so there are no cosine distances")
        self._weights, self._seed, self.size = weights, seed, size
        self._order = draw_rows(self.rows, size, seed)
        self.data = WeightedPoints(rows, centered_space(self.rows.read(self._order[:512], CPU), metric), weights)

    def draw(self, size: int, backend: Backend, extra: np.ndarray | None = None) -> SeedSample:
        """`size` rows in proportion to weight, or all. The matrix's rows in `extra` join, each for itself."""
        n, whole, kept = len(self.rows), self.data.whole_weights, self.rows.kept
        if n <= size or whole is None:
            numbers = self._order if size == self.size else draw_rows(self.rows, size, self._seed)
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
        return self._distinct(numbers, mass, copies, backend)

    def with_distinct_rows(
        self, size: int, fewest: int, backend: Backend, extra: np.ndarray | None = None
    ) -> SeedSample:
        """A draw, topped up from the rows that it missed until `fewest` differ."""
        sample, found = self.draw(size, backend, extra), 0
        while found < len(sample) < fewest and size < len(self.rows):
            found, missed = len(sample), self.data.farthest(dense(sample.rows), 0, size)
            sample = self.draw(size, backend, extra := missed if extra is None else np.append(extra, missed))
        if len(sample) < fewest:
            raise too_few_rows("n_clusters", fewest, len(sample))
        return sample

    def _own_weights(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ones = np.ones(len(numbers))
        weights = ones if self._weights is None else to_host(self._weights[self.data.backend.arrays.asarray(numbers)])
        return weights / self.data.weight_unit, weights if (weights == np.rint(weights)).all() else ones

    def _distinct(self, numbers: np.ndarray, mass: np.ndarray, copies: np.ndarray, backend: Backend) -> SeedSample:
        """Equal rows merge and take their place by value, so a weight of 3 is three copies."""
        rows, space = self.data.rows.read(numbers, backend), self.data.space
        if sparse.issparse(rows) and _is_narrow(rows):
            rows = backend.arrays.asarray(rows.toarray())
        holder = CPU if sparse.issparse(rows) else backend
        try:
            space.check(0, rows, holder)
        except InputError:
            self.data.nearest(np.zeros((1, rows.shape[1])))  # raises with the true row number
            raise
        distinct = merge_duplicates(space.transform(rows, holder), holder)
        points, (mass, copies) = distinct.points, (distinct.weigh(values, CPU) for values in (mass, copies))
        if len(mass) < len(numbers):
            order = draw_rows(RowSource(rows[distinct.first_rows], Workers(holder)), len(mass), self._seed)
            points, mass, copies = points[order], mass[order], copies[order]
        return SeedSample(points, sketch(points, backend), mass / mass.max(), copies, backend)


def _is_narrow(rows: Any) -> bool:
    return bool(rows.shape[1] <= 2 * _SKETCH_COLUMNS)


def sketch(rows: Any, backend: Backend) -> Array:
    """Wide rows on their leading principal axes, which for dense ones come from the first few."""
    asarray = backend.arrays.asarray
    if _is_narrow(rows):
        return asarray(dense(rows)) if sparse.issparse(rows) else rows
    if sparse.issparse(rows):
        points = asarray(principal_components(rows, _SKETCH_COLUMNS))
    else:
        mean = (first := to_host(rows[: 16 * _SKETCH_COLUMNS])).mean(axis=0)
        axes = singular_directions(first - mean, _SKETCH_COLUMNS, steps=1)
        axes, mean = asarray(axes.astype(rows.dtype)), asarray(mean)
        points = backend.xp.concatenate(by_blocks(lambda _, block: (block - mean) @ axes, rows, backend))
    return points if points.size else backend.xp.zeros((rows.shape[0], 1))


def group_means(rows: Any, mass: np.ndarray, labels: np.ndarray, backend: Backend = CPU) -> tuple[Any, np.ndarray]:
    """(the weighted mean, the mass) of the rows with each label in use. Sparse rows give sparse means."""
    labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    totals = np.bincount(labels, mass)
    if sparse.issparse(rows):
        return sparse.csr_array((mass / totals[labels], (labels, np.arange(len(labels))))) @ rows, totals
    return backend.groups.sums(rows, mass / totals[labels], labels), totals


def dense(rows: Any) -> np.ndarray:
    """As float64 on the host."""
    return (rows.toarray() if sparse.issparse(rows) else to_host(rows)).astype(np.float64, copy=False)
