"""Exact duplicates. Searches would compare every pair of copies, so copies are set aside first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import Array, Backend, count_true, to_host
from gpuclust.core.sampling import row_hashes


@dataclass(frozen=True)
class Distinct:
    """The distinct points, in order of first appearance."""

    points: Array  # (m, d); the input itself when nothing repeats
    first_rows: Array  # (m,) int32: the lowest row that holds each
    of_row: Array  # (n,) int32: which distinct point each row holds
    copies: Array  # (m,) int32

    def weigh(self, weights: Array | None, backend: Backend) -> Array:
        """(m,) float64: each point's sum of its rows' `weights`, in row order; without any, its copies."""
        if weights is None or len(self.copies) == len(self.of_row):
            return (self.copies if weights is None else weights).astype(np.float64)
        return backend.arrays.asarray(np.bincount(to_host(self.of_row), to_host(weights)))


def merge_duplicates(points: Any, backend: Backend) -> Distinct:
    """Sparse rows, which are on the host, are told apart by 128 bits of hash."""
    if sparse.issparse(points):
        _, firsts, of_row = np.unique(row_hashes(points, backend), axis=0, return_index=True, return_inverse=True)
        return group_copies(points, firsts[of_row].astype(np.int32), backend)
    return group_copies(points, backend.rows.first_copies(points), backend)


def group_copies(points: Array, first_copies: Array, backend: Backend) -> Distinct:
    xp = backend.xp
    is_first = first_copies == xp.arange(len(first_copies), dtype=np.int32)
    if count_true(is_first) == len(is_first):
        return Distinct(points, first_copies, first_copies, xp.ones(len(first_copies), np.int32))
    first_rows = xp.flatnonzero(is_first).astype(np.int32)
    of_row = (xp.cumsum(is_first, dtype=np.int32) - 1)[first_copies]
    copies = xp.zeros(len(first_rows), np.int32)
    backend.arrays.add_at(copies, of_row, 1)
    return Distinct(points[first_rows], first_rows, of_row, copies)


def cap_copies(points: Array, most: int, backend: Backend) -> tuple[Array, Array] | None:
    """Keep the first `most` copies of each point: (kept rows, each row's stand-in among them).

    A dropped row's stand-in is the last kept copy. None if no row would be dropped.
    """
    xp = backend.xp
    distinct = merge_duplicates(points, backend)
    if int(distinct.copies.max()) <= most:
        return None
    grouped = xp.argsort(distinct.of_row, kind="stable")
    group_starts = xp.cumsum(distinct.copies) - distinct.copies
    last_kept = grouped[group_starts + xp.minimum(distinct.copies, most) - 1]
    rows = xp.arange(len(points))
    stand_in = xp.minimum(rows, last_kept[distinct.of_row])
    is_kept = stand_in == rows
    return xp.flatnonzero(is_kept).astype(np.int32), (xp.cumsum(is_kept) - 1)[stand_in]
