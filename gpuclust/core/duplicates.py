"""Exact duplicates. Searches would compare every pair of copies, so copies are set aside first."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend


@dataclass(frozen=True)
class Distinct:
    """The distinct points, in order of first appearance."""

    points: Array  # (m, d); the input itself when nothing repeats
    first_rows: Array  # (m,) int32: the lowest row that holds each
    of_row: Array  # (n,) int32: which distinct point each row holds
    copies: Array  # (m,) int32


def merge_duplicates(points: Array, backend: Backend) -> Distinct:
    return group_copies(points, backend.rows.first_copies(points), backend)


def group_copies(points: Array, first_copies: Array, backend: Backend) -> Distinct:
    xp = backend.xp
    is_first = first_copies == xp.arange(len(points), dtype=np.int32)
    if is_first.all():
        return Distinct(points, first_copies, first_copies, xp.ones(len(points), np.int32))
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
