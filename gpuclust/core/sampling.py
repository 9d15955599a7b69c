"""The one sampler. Rows are drawn by a hash of their values, so shuffling rows or columns draws the same ones."""

from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend, count_true, to_host
from gpuclust.backends.protocol.rows import scrambled
from gpuclust.core.rows import RowSource
from gpuclust.core.validation import check_integer

_MOST_HASHED_ROWS = 1 << 21  # sorting takes some 50 bytes a row; more rows are drawn by position


def seed_of(random_state: Any) -> int:
    """The integer itself, or one drawn from a NumPy generator of either kind, or from the system for None."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(random_state).integers(2**63))
    check_integer("random_state (unless a NumPy generator or None)", random_state, 0)
    return int(random_state)


def draw_positions(n: int, size: int, seed: int = 0) -> np.ndarray:
    """At most `size` of range(n), in random order: for items that are not rows of numbers."""
    return np.random.default_rng(seed).choice(n, min(size, n), replace=False)


def draw_rows(rows: RowSource, size: int, seed: int = 0) -> np.ndarray:
    """The numbers of at most `size` rows, in random order, so that any first few are a fair sample too.

    The order follows from the rows' values and `seed` alone, on any backend. Dropping some rows leaves the others in
    their order, but for those that hold the same values in different places.
    """
    if len(rows) > _MOST_HASHED_ROWS:
        return draw_positions(len(rows), size, seed)
    xp = rows.workers.backend.xp
    keys, by_place = rows.collect(row_hashes).T
    keys = xp.ascontiguousarray(keys)
    ascending = xp.sort(keys)
    if count_true(ascending[1:] == ascending[:-1]):  # each copy is drawn by itself, under its rank among them
        ranks = xp.searchsorted(ascending, ascending)
        order = xp.lexsort(xp.stack([by_place, keys]))
        if count_true(by_place[order] != by_place[order[ranks]]):
            order = xp.lexsort(xp.stack([place_hashes(rows), keys]))
        keys[order] += (xp.arange(len(keys)) - ranks).view(np.uint64)
    del ascending, by_place
    keys += np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    return to_host(xp.argsort(scrambled(scrambled(keys)))[:size].copy())


def draw_weighted(rows: RowSource, size: int, weights: Array, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`size` draws in proportion to int64 `weights`, evenly spaced along the order of `draw_rows`.

    Returns (the numbers of the rows that were hit, in that order; how often each was).
    """
    xp, asarray = rows.workers.backend.xp, rows.workers.backend.arrays.asarray
    order = draw_rows(rows, len(rows), seed) if len(rows) <= _MOST_HASHED_ROWS else None
    ends = xp.cumsum(weights if order is None else weights[asarray(order)])
    total = int(ends[-1])
    marks = (np.arange(size) + np.random.default_rng(seed).random(size)) * (total / size)
    hits = xp.searchsorted(ends, asarray(np.minimum(marks.astype(np.int64), total - 1)), side="right")
    hits, times = np.unique(to_host(hits), return_counts=True)
    return hits if order is None else order[hits], times


def row_hashes(rows: Any, backend: Backend) -> Array:
    """(n, 2) uint64 for a batch: a hash of each row's values in any order, and one of its values in their places."""
    return (CPU if sparse.issparse(rows) else backend).rows.hashes(rows)


def place_hashes(rows: RowSource) -> Array:
    """(n,) uint64: a hash of each row's values in their places, where a column is known by its content.

    It tells apart rows of ratings, counts or flags, which often hold the same values, whatever the columns' order.
    """
    contents = np.sum([to_host(part) for _, part in rows.map(_column_hashes)], axis=0)
    return rows.collect(_hashes_in_columns, np.argsort(contents, kind="stable"))


def _column_hashes(rows: Any, _: int, backend: Backend) -> Array:
    """They add up over batches."""
    if sparse.issparse(rows):
        return row_hashes(rows.T.tocsr(), CPU)[:, 0]
    return row_hashes(backend.xp.ascontiguousarray(rows.T), backend)[:, 0].copy()


def _hashes_in_columns(rows: Any, columns: np.ndarray, backend: Backend) -> Array:
    ordered = rows[:, columns] if sparse.issparse(rows) else rows.take(backend.arrays.asarray(columns), axis=1)
    return row_hashes(ordered, backend)[:, 1].copy()
