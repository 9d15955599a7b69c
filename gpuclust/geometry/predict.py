"""Searches among an estimator's `training_rows_`. Their index is built on first use, and is never stored.

Training rows that do not fit in memory, or that lie on a cluster, are searched a part at a time instead.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby, product
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.core.estimator import like_input, open_matrix
from gpuclust.core.extent import Extent, far_rows
from gpuclust.core.jobs import Job, Part, batches, choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.space import point_width, zero_rows
from gpuclust.core.validation import finite_rows, search_type
from gpuclust.geometry.index import NeighborIndex
from gpuclust.geometry.neighbors import BYTES_PER_PAIR, search_seconds
from gpuclust.geometry.pairs import least

_BYTES_PER_VALUE = 32  # the rows, their points, and an index of those
_BYTES_PER_ROW = 256


@dataclass(frozen=True)
class _Known:
    index: NeighborIndex | None  # None if no row takes part
    numbers: Array  # (len(index),) int32: the training row that each indexed one is


# By estimator: what its indexes were built from, and one for each backend and metric.
_CACHE: WeakKeyDictionary[Any, tuple[Any, Any, dict[tuple[str, str], _Known]]] = WeakKeyDictionary()


class TrainingSearch:
    """Searches for the rows of `matrix`, or for the training rows themselves. Use it within the memory limit.

    Only the training rows whose ascending numbers are in `among` take part, and no row of zeros under cosine.
    """

    def __init__(self, estimator: Any, metric: str, matrix: Any = None, among: Array | None = None) -> None:
        self._estimator, self._metric, self._among, self._is_own = estimator, metric, among, matrix is None
        self._training = open_matrix(estimator.training_rows_)
        self.matrix = self._training if matrix is None else matrix
        n, d = self._training.shape
        seconds = search_seconds(n, d, self.matrix.shape[0])
        self.workers = choose_workers(estimator.backend, seconds, self.matrix, self._training)
        self._row_bytes = _BYTES_PER_VALUE * d + _BYTES_PER_ROW

    def nearest(self, k: int, extent: Extent | None = None) -> tuple[Array, Array]:
        """(n, k) distances and training row numbers, ascending by both. Infinity and -1 where there is none."""
        n, backend = self.matrix.shape[0], self.workers.backend
        xp, known = backend.xp, self._resident()
        backend.require(n * k * (BYTES_PER_PAIR if self._is_own else 12), f"listing {k:,} neighbours of {n:,} rows")
        if self._is_own and known and known.index and len(known.index) == n:
            return known.index.nearest(k)
        wanted = k + self._is_own
        distances, numbers = xp.full((n, wanted), np.inf), xp.full((n, wanted), -1, np.int32)
        for span, found in self.nearest_by_batch(wanted, extent):
            distances[span], numbers[span] = found
        if not self._is_own:
            return distances, numbers
        is_other = numbers != xp.arange(n)[:, None]
        is_other[:, -1] &= is_other.astype(np.int64).sum(axis=1) == k  # else earlier copies crowded the row out
        return distances[is_other].reshape(n, k), numbers[is_other].reshape(n, k)

    def nearest_by_batch(self, k: int, extent: Extent | None) -> Iterator[tuple[slice, Sequence[Array]]]:
        """(some new rows, their `nearest`)."""
        xp = self.workers.backend.xp

        def merged(first: Sequence[Array], second: Sequence[Array]) -> Sequence[Array]:
            return least(xp.hstack([first[0], second[0]]), xp.hstack([first[1], second[1]]), k, xp)

        answers = self._ask(partial(_nearest, k, extent), self._resident(), BYTES_PER_PAIR * k)
        for span, group in groupby(answers, itemgetter(0)):
            yield span, reduce(merged, map(itemgetter(1), group))

    def within(self, radius: float) -> tuple[Array, Array, Array]:
        """The pairs at most `radius` apart, as CSR: (distances, ascending training row numbers, row starts)."""
        n, backend = self.matrix.shape[0], self.workers.backend
        xp, known = backend.xp, self._resident()
        if self._is_own and known and known.index and len(known.index) == n:
            return known.index.within(radius)
        pieces, pairs = [], 0
        for span, (distances, numbers, rows) in self._ask(partial(_within, radius), known, 0):
            pairs += len(rows)
            backend.require(pairs * BYTES_PER_PAIR, f"a radius that joins at least {pairs:,} pairs of rows")
            pieces.append((distances, numbers, rows + span.start))
        distances, numbers, rows = map(xp.concatenate, zip(*pieces, strict=True))
        if self._is_own or not known:
            order = xp.argsort(rows, kind="stable")
            order = order[rows[order] != numbers[order]] if self._is_own else order
            distances, numbers, rows = distances[order], numbers[order], rows[order]
        return distances, numbers, xp.searchsorted(rows, xp.arange(n + 1))

    def _resident(self) -> _Known | None:
        """The index of all the training rows, if this process can hold it."""
        if self.workers.slots:
            return None
        source, key = self._estimator.training_rows_, (self.workers.backend_name, self._metric)
        held = _CACHE.get(self._estimator)
        if held is None or held[0] is not source or held[1] is not self._among:
            held = _CACHE[self._estimator] = source, self._among, {}
        if key not in held[2] and self._index_bytes() <= self.workers.available_bytes():
            rows = RowSource(self._training, self.workers).read(for_search=True)
            held[2][key] = _known(rows, 0, self._among, self._metric, self.workers.backend)
        return held[2].get(key)

    def _index_bytes(self) -> int:
        """The rows, their points, the index's copies of those, and room to search."""
        (n, d), backend = self._training.shape, self.workers.backend
        width = point_width(self._metric, search_type(self._training, backend), d, backend)
        return n * (d * (3 * width + 8) + 2 * _BYTES_PER_ROW)

    def _ask(
        self, ask: Callable[..., Any], known: _Known | None, bytes_per_row: int
    ) -> Iterator[tuple[slice, list[Array]]]:
        """(some new rows, ask(those rows, some training rows, backend)). The answers for the same rows adjoin."""
        workers, among = self.workers, None if known or self._among is None else to_host(self._among)
        if known:
            parts = [slice(0, self._training.shape[0])]
            results = RowSource(self.matrix, workers).map(_ask_resident, ask, known, bytes_per_row=bytes_per_row)
        else:
            parts = batches(self._training, self._row_bytes, workers)
            spans = list(product(batches(self.matrix, self._row_bytes + bytes_per_row, workers), parts))
            jobs = (
                Job(
                    _ask_part,
                    *(Part(self.matrix, new), new.start, ask),
                    *(Part(self._training, part), part.start, _between(among, part), self._metric),
                )
                for new, part in spans
            )
            results = zip((new for new, _ in spans), workers.run(jobs), strict=True)
        with progress.task("Searching the training rows", self.matrix.shape[0] * len(parts)) as advance:
            for span, result in results:
                yield span, list(map(workers.backend.arrays.asarray, result))
                advance(span.stop - span.start)


def nearest_labels(estimator: Any, matrix: Any, radius: float = math.inf, *, labels: Array | None = None) -> Array:
    """(n,) int32: the label of each row's nearest training row, ties going to the earlier; -1 beyond `radius`."""
    with limited_to(estimator.memory_limit):
        search = TrainingSearch(estimator, estimator.metric, matrix)
        xp, asarray = search.workers.backend.xp, search.workers.backend.arrays.asarray
        labels, found = asarray(estimator.labels_ if labels is None else labels), xp.empty(matrix.shape[0], np.int32)
        for span, (distances, numbers) in search.nearest_by_batch(1, estimator._extent()):
            found[span] = xp.where((numbers >= 0) & (distances <= radius), labels[numbers], -1)[:, 0]
    return like_input(found, matrix)


def _between(among: np.ndarray | None, part: slice) -> np.ndarray | None:
    return None if among is None else among[slice(*np.searchsorted(among, [part.start, part.stop]))]


def _known(rows: Array, first: int, among: Array | None, metric: str, backend: Backend) -> _Known:
    xp = backend.xp
    numbers = xp.arange(len(rows)) if among is None else backend.arrays.asarray(among) - first
    numbers = numbers[~zero_rows(rows, metric, backend)[numbers]]
    index = NeighborIndex(_some(rows, numbers), metric, backend) if numbers.size else None
    return _Known(index, (numbers + first).astype(np.int32))


def _some(rows: Array, numbers: Array) -> Array:
    return rows if len(numbers) == len(rows) else rows[numbers]


def _ask_resident(new: Array, _: int, ask: Callable[..., Any], known: _Known, backend: Backend) -> Any:
    return ask(new, known, backend)


def _ask_part(
    new: Any, first_new: int, ask: Callable[..., Any], rows: Any, first: int, among: Any, metric: str, backend: Backend
) -> Any:
    known = _known(finite_rows(rows, backend, first), first, among, metric, backend)
    return ask(finite_rows(new, backend, first_new), known, backend)


def _nearest(k: int, extent: Extent | None, new: Array, known: _Known, backend: Backend) -> tuple[Array, Array]:
    xp = backend.xp
    distances, numbers = xp.full((len(new), k), np.inf), xp.full((len(new), k), -1, np.int32)
    if index := known.index:
        asking = xp.flatnonzero(~(zero_rows(new, index.space.metric, backend) | far_rows(new, extent, backend)))
        if asking.size:
            k = min(k, len(index))
            distances[asking, :k], found = index.nearest(k, _some(new, asking))
            numbers[asking, :k] = known.numbers[found]
    return distances, numbers


def _within(radius: float, new: Array, known: _Known, backend: Backend) -> tuple[Array, Array, Array]:
    """(distances, training row numbers, new row numbers) of the pairs."""
    xp, index = backend.xp, known.index
    if not index or not (asking := xp.flatnonzero(~zero_rows(new, index.space.metric, backend))).size:
        return xp.empty(0), xp.empty(0, np.int32), xp.empty(0, np.int64)
    distances, columns, starts = index.within(radius, _some(new, asking))
    return distances, known.numbers[columns], asking[xp.searchsorted(starts, xp.arange(len(columns)), side="right") - 1]
