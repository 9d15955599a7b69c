"""Few rows are searched sooner than they are arranged: the launcher of search/direct.cu."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.arrays import available_bytes
from gpuclust.backends.cuda.launch import Kernel, current_device
from gpuclust.backends.cuda.queries import lists_struct, shortlist_room
from gpuclust.backends.cuda.tile_index import TileIndex
from gpuclust.backends.cuda.units import UnitRows
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors

LEAST_OF_GROUPS = Kernel("search/direct.cu", "least_of_groups")
DECIDE_GROUPS = Kernel("search/direct.cu", "decide_groups")

# As in search/direct.cu.
_WARP, _WARPS, _QUERIES, _CHUNK = 32, 8, 64, 256

_LONGEST_LIST = 24  # a limit is one of 32 minima, and the last of them are loose
# Pairs times dimensions, for each multiprocessor: about a millisecond, a third of what the tiles take at the least.
_MOST_WORK = 6e7


class DirectIndex:
    """Arranges its tiles only once a search needs them."""

    def __init__(self, points: Array, arrange: Callable[[Array], TileIndex]) -> None:
        self.points, self._arrange = points, arrange

    @cached_property
    def tiles(self) -> TileIndex:
        return self._arrange(self.points)

    def _tiles_of(self, queries: DirectIndex | None) -> TileIndex | None:
        """A kernel reads both sides in one way."""
        if queries and isinstance(self.points, UnitRows) and not isinstance(queries.points, UnitRows):
            queries.points = UnitRows.of(queries.points)
            vars(queries).pop("tiles", None)
        return queries.tiles if queries else None

    def nearest(self, k: int, queries: DirectIndex | None = None) -> Neighbors:
        count = len((queries or self).points)
        share = max(count / current_device().multiprocessors, _WARP)
        is_small = share * self.points.size <= _MOST_WORK and k <= _LONGEST_LIST
        if is_small and self.points.dtype == np.float32 and 2 * count * len(self.points) <= available_bytes():
            return _nearest(self.points, k, queries.points if queries else None)
        return self.tiles.nearest(k, self._tiles_of(queries))

    def count_within(self, limit: float, queries: DirectIndex | None = None) -> Array:
        return self.tiles.count_within(limit, self._tiles_of(queries))

    def fill_within(self, limit: float, row_starts: Array, queries: DirectIndex | None = None) -> tuple[Array, Array]:
        return self.tiles.fill_within(limit, row_starts, self._tiles_of(queries))

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        return self.tiles.nearest_foreign(rows, membership, bound)


def _nearest(points: Array, k: int, queries: Array | None) -> Neighbors:
    asking, room, chunks = points if queries is None else queries, shortlist_room(k), math.ceil(len(points) / _CHUNK)
    count, threads = len(asking), _WARPS * _WARP
    shared = asking, np.int32(count), points, *map(np.int32, points.shape), cp.empty((count, chunks, _WARP), np.float32)
    LEAST_OF_GROUPS[()].launch((chunks, math.ceil(count / _QUERIES)), threads, *shared)
    lists = Neighbors(cp.empty((count, k)), cp.empty((count, k), np.int32))
    wishes = np.int32(queries is None), np.int32(room), lists_struct(lists)
    DECIDE_GROUPS[()].launch(math.ceil(count / _WARPS), threads, *shared, *wishes, shared_bytes=12 * room * _WARPS)
    return lists
