"""An order of the points that their values set. Ties go by it, so shuffling rows or columns changes nothing."""

import numpy as np

from gpuclust.backends import Array, Backend, count_true, to_host
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import place_hashes, row_hashes


def order_by_value(rows: RowSource, row_of_point: Array) -> Array:
    """(m,) int32: the points, shuffled by a hash of their values."""
    xp = rows.workers.backend.xp
    keys = rows.collect(row_hashes)[row_of_point, 0]
    order = xp.argsort(keys)
    ascending = keys[order]
    if count_true(ascending[1:] == ascending[:-1]):  # some hold the same values in other places, as counts and flags do
        order = xp.argsort(place_hashes(rows)[row_of_point], kind="stable")
    return order.astype(np.int32)


def sample_in_order(rows: RowSource, point_of_row: Array, size: int) -> tuple[Array, Array]:
    """(at most `size` rows, evenly spaced along the points; their points)."""
    xp = rows.workers.backend.xp
    placed = xp.argsort(point_of_row, kind="stable")[count_true(point_of_row < 0) :]
    size = min(size, len(placed))
    numbers = placed[xp.arange(size) * len(placed) // size]
    return rows.read(to_host(numbers)), point_of_row[numbers]


def columns_in_order(values: Array, backend: Backend) -> Array:
    """Of rows that are in order. The score draws from them by a hash, in which a value's place can count."""
    keys = to_host(row_hashes(backend.xp.ascontiguousarray(values.T), backend))[:, 1]
    return values.take(backend.arrays.asarray(np.argsort(keys)), axis=1)
