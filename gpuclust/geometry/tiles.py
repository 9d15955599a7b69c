"""Arranging points for search: a tree in few dimensions, compact tiles in many."""

import numpy as np

from gpuclust.backends import Array, Backend, count_true
from gpuclust.backends.protocol.search import SearchIndex, Tiling


def suits_tree(points: Array, backend: Backend) -> bool:
    return backend.search.prefers_tree(*points.shape) or backend.search.lie_thin(points)


def build_index(points: Array, backend: Backend, is_tree: bool | None = None) -> SearchIndex:
    """An index of `points`. That of queries must be of the kind that they will search."""
    if suits_tree(points, backend) if is_tree is None else is_tree:
        return backend.search.tree_index(points)
    return backend.search.tile_index(points, partition(points, backend.search.tile_rows(*points.shape), backend))


def partition(points: Array, tile_rows: int, backend: Backend) -> Tiling:
    """Split by 2-means, every part of one depth at once, until none has more than `tile_rows` rows."""
    xp = backend.xp
    n = len(points)
    positions = xp.arange(n, dtype=np.int32)
    starts = xp.asarray([0, n], dtype=np.int32)
    if n <= tile_rows:
        return Tiling(positions, starts)
    order, part = positions, xp.zeros(n, np.int32)
    patience = 2 * n.bit_length()
    while count_true(is_open := (sizes := starts[1:] - starts[:-1]) > tile_rows):
        side = backend.rows.split_sides(points, order, starts, is_open)
        seconds_so_far = xp.cumsum(side, dtype=np.int32)
        seconds_before = seconds_so_far[starts[:-1]] - side[starts[:-1]]
        seconds = seconds_so_far[starts[1:] - 1] - seconds_before
        middles = starts[1:] - seconds
        # A stable sort by side within each part, from the running count alone.
        destination = xp.where(
            side,
            (middles - seconds_before - 1)[part] + seconds_so_far,
            positions - seconds_so_far + seconds_before[part],
        )
        order, unsorted = xp.empty_like(order), order
        order[destination] = unsorted
        # Rows that 2-means cannot tell apart are halved as they stand. So, in time, are those it peels a few at a time.
        patience -= 1
        is_lopsided = xp.minimum(seconds, sizes - seconds) <= (0 if patience > 0 else sizes // 8)
        middles = xp.where(is_lopsided, starts[:-1] + sizes // 2, middles)
        starts = xp.sort(xp.concatenate([starts, middles[is_open]]))
        begins_part = xp.zeros(n, np.int32)
        begins_part[starts[1:-1]] = 1
        part = xp.cumsum(begins_part, dtype=np.int32)
    return Tiling(order, starts)
