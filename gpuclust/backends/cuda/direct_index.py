"""Few rows are searched sooner than they are arranged: the launcher of search/direct.cu."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from itertools import count

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel, current_device
from gpuclust.backends.cuda.queries import lists_struct, shortlist_room
from gpuclust.backends.cuda.tile_index import TileIndex
from gpuclust.backends.cuda.units import UnitRows
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors

DIRECT_NEAREST = Kernel("search/direct.cu", "direct_nearest")

# As in search/direct.cu.
_QUERIES, _COLUMNS = 32, 128

_LONGEST_LIST = 21  # longer ones take twice the shared memory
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
        share = max(len((queries or self).points) / current_device().multiprocessors, _QUERIES)
        is_small = share * self.points.size <= _MOST_WORK and k <= _LONGEST_LIST
        if is_small and self.points.dtype == np.float32:
            return _nearest(self.points, k, queries.points if queries else None)
        return self.tiles.nearest(k, self._tiles_of(queries))

    def count_within(self, limit: float, queries: DirectIndex | None = None) -> Array:
        return self.tiles.count_within(limit, self._tiles_of(queries))

    def fill_within(self, limit: float, row_starts: Array, queries: DirectIndex | None = None) -> tuple[Array, Array]:
        return self.tiles.fill_within(limit, row_starts, self._tiles_of(queries))

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        return self.tiles.nearest_foreign(rows, membership, bound)


def _nearest(points: Array, k: int, queries: Array | None) -> Neighbors:
    asking, room, chunks = points if queries is None else queries, shortlist_room(k), math.ceil(len(points) / _COLUMNS)
    stride = next(step for step in count(int(0.618 * chunks)) if math.gcd(step, chunks) == 1)
    lists = Neighbors(cp.empty((len(asking), k)), cp.empty((len(asking), k), np.int32))
    DIRECT_NEAREST[()].launch(
        math.ceil(len(asking) / _QUERIES),
        256,
        *(asking, np.int32(len(asking)), points),
        *map(np.int32, (*points.shape, queries is None, stride, room)),
        lists_struct(lists),
        shared_bytes=12 * room * _QUERIES,
    )
    return lists
