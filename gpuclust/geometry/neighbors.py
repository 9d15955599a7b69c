"""Nearest-neighbour and radius searches over points, duplicates included."""

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend
from gpuclust.backends.protocol.search import Neighbors, SearchIndex
from gpuclust.core.sampling import draw_positions
from gpuclust.geometry.tiles import build_index

# A float64 and an int32, and what putting them in order takes.
BYTES_PER_PAIR = 28
_SIZE_SAMPLE_ROWS = 2048


def core_distances(lists: Neighbors, copies: Array, min_samples: int, backend: Backend) -> Array:
    """(m,) squared distance from each distinct point to its `min_samples`-th nearest row, counting itself and copies.

    Lists that hold too few rows give their last distance.
    """
    xp = backend.xp
    m, k = lists.squared.shape
    if k == 0 or min_samples == 1:
        return xp.zeros(m)
    if int(copies.max()) == 1:
        return xp.ascontiguousarray(lists.squared[:, min(min_samples - 1, k) - 1])
    core, counted = xp.zeros(m), copies.astype(np.int64)
    for rank in range(min(min_samples - 1, k)):
        core = xp.where(counted < min_samples, lists.squared[:, rank], core)
        counted += copies[lists.indices[:, rank]]
    return core


def within(
    index: SearchIndex, limit: float, backend: Backend, queries: SearchIndex | None = None
) -> tuple[Array, Array, Array]:
    """All pairs at squared distance <= limit, as CSR: (squared distances, columns, row starts). Count, then fill."""
    asking = [queries] if queries else []
    if not queries:
        _refuse_hopeless_radius(index.points, limit, backend)
    with progress.task("Counting neighbours"):
        row_starts = starts_of_rows(index.count_within(limit, *asking), backend)
    pairs = int(row_starts[-1])
    backend.require(pairs * BYTES_PER_PAIR, f"a radius that joins {pairs:,} pairs of rows")
    with progress.task("Listing neighbours"):
        return *index.fill_within(limit, row_starts, *asking), row_starts


def starts_of_rows(counts: Array, backend: Backend) -> Array:
    """(n + 1,) int64 CSR offsets."""
    return backend.xp.concatenate([backend.xp.zeros(1, np.int64), backend.xp.cumsum(counts)])


def _refuse_hopeless_radius(points: Array, limit: float, backend: Backend) -> None:
    """Counting takes as long as the answer is large, so a sample turns away what is far too large at once."""
    n = len(points)
    available = backend.arrays.available_bytes()
    if n <= _SIZE_SAMPLE_ROWS or n * n * BYTES_PER_PAIR <= available:
        return
    sample = draw_positions(n, _SIZE_SAMPLE_ROWS)
    counted = int(build_index(points[backend.arrays.asarray(sample)], backend).count_within(limit).sum())
    pairs = counted * n * (n - 1) / (_SIZE_SAMPLE_ROWS * (_SIZE_SAMPLE_ROWS - 1))
    if counted >= 200 and pairs * BYTES_PER_PAIR > 2 * available:
        backend.require(pairs * BYTES_PER_PAIR, f"a radius that joins about {pairs:.2g} pairs of rows")


def search_seconds(n: int, d: int, queries: int | None = None) -> float:
    """A rough cost on the CPU of one search among n rows, for choosing a backend."""
    queries = n if queries is None else queries
    return min(1e-11 * n * queries * (d + 30), 2e-6 * (n + queries) * 2.0 ** min(d / 2, 64))
