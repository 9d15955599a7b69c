"""Searches in few dimensions: launchers of search/bvh_build.cu and search/bvh_search.cu."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import count

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import FLOAT_TYPES, Kernel, Struct, pointer_type
from gpuclust.backends.cuda.queries import (
    Crossings,
    DeviceRadiusSearch,
    lists_struct,
    shortlist_room,
)
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors

COMPILED_DIMENSIONS = (2, 3, 4, 6, 8)
_SHAPES = [(*kind, size) for kind in FLOAT_TYPES for size in COMPILED_DIMENSIONS]
RUN_BOXES = Kernel("search/bvh_build.cu", "run_boxes", FLOAT_TYPES)
MORTON_CODES = Kernel("search/bvh_build.cu", "morton_codes", FLOAT_TYPES)
PART_NEIGHBOURS = Kernel("search/bvh_build.cu", "part_neighbours")
LINK_NODES = Kernel("search/bvh_build.cu", "link_nodes", _SHAPES)
TREE_NEAREST = Kernel("search/bvh_search.cu", "tree_nearest", _SHAPES)
TREE_NEAREST_BY_WARPS = Kernel("search/bvh_search.cu", "tree_nearest_by_warps", _SHAPES)
TREE_WITHIN = Kernel("search/bvh_search.cu", "tree_within", _SHAPES)
TREE_WITHIN_OF_QUERIES = Kernel("search/bvh_search.cu", "tree_within_of_queries", _SHAPES)
TREE_FOREIGN = Kernel("search/bvh_search.cu", "tree_foreign", _SHAPES)

# As in search/bvh_search.cu.
_TALLEST = 96
_WALKERS = 128

_LONGEST_RUN = 32
_LONGEST_SHARED_HEAP = 32
# From here the heaps of all walkers outgrow the cache; up to here four shortlists fit in shared memory.
_LONG_LISTS = range(48, 640)


class BvhIndex(DeviceRadiusSearch):
    def __init__(self, points: Array) -> None:
        self.points = points
        n, d = points.shape
        size = min(size for size in COMPILED_DIMENSIONS if size >= d)
        self._shape = pointer_type(points), size
        self._rows, depths = _morton_order(points)
        nodes = cp.empty((n - 1) * (4 * size * points.itemsize + 16), np.uint8)
        summit = cp.empty(2, np.int32)
        self._tree = Struct(cp.empty((n, size), points.dtype), self._rows, nodes, summit, np.int32(n))
        # Points spread over very many scales can make a tree too tall to walk; a balanced one never is.
        for hierarchy in (depths, None):
            LINK_NODES[self._shape].each(n, self._tree, points, np.int32(d), hierarchy, cp.zeros(n, np.int32))
            if int(summit[1]) <= _TALLEST:
                break

    def nearest(self, k: int, queries: BvhIndex | None = None) -> Neighbors:
        asking = queries or self
        n = len(asking.points)
        lists = Neighbors(cp.empty((n, k)), cp.empty((n, k), np.int32))
        arguments = (asking._tree, self._tree, lists_struct(lists), np.int32(queries is None))
        if k in _LONG_LISTS:
            room, warps = shortlist_room(k), _WALKERS // 32
            TREE_NEAREST_BY_WARPS[self._shape].launch(
                math.ceil(n / warps), _WALKERS, *arguments, np.int32(room), shared_bytes=12 * room * warps
            )
        else:
            in_shared = k <= _LONGEST_SHARED_HEAP
            TREE_NEAREST[self._shape].launch(
                math.ceil(n / _WALKERS),
                _WALKERS,
                *arguments,
                np.int32(in_shared),
                shared_bytes=12 * k * _WALKERS * in_shared,
            )
        return lists

    def _find_pairs(self, pairs: Struct, limit: float, queries: BvhIndex | None) -> None:
        if queries is None:
            TREE_WITHIN[self._shape].each(len(self.points), self._tree, pairs, threads=_WALKERS)
        else:
            kernel = TREE_WITHIN_OF_QUERIES[self._shape]
            kernel.each(len(queries.points), queries._tree, self._tree, pairs, threads=_WALKERS)

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        components = membership.component[self._rows]
        changes = cp.zeros(len(components), np.int32)
        changes[1:] = components[1:] != components[:-1]
        crossings = Crossings(membership.component, membership.core, bound)
        TREE_FOREIGN[self._shape].each(
            len(rows),
            cp.sort(self._position_of_row[rows]),
            np.int32(len(rows)),
            self._tree,
            components,
            cp.cumsum(changes, dtype=np.int32),
            crossings.struct,
            threads=_WALKERS,
        )
        return crossings.of(rows)

    @cached_property
    def _position_of_row(self) -> Array:
        positions = cp.empty(len(self._rows), np.int32)
        positions[self._rows] = cp.arange(len(self._rows), dtype=np.int32)
        return positions


def _morton_order(points: Array) -> tuple[Array, Array]:
    """The row at each position, and the depth at which each position parts from the next."""
    n, d, kind = len(points), np.int32(points.shape[1]), pointer_type(points)
    order, depths = cp.arange(n, dtype=np.int32), cp.empty(n, np.int32)
    positions, runs, run_count = order.copy(), cp.zeros(n, np.int32), 1
    for sorting_pass in count():
        size, rows = len(positions), order[positions]
        members = (points, d, rows, runs, np.int32(size))
        boxes = cp.full((run_count, int(d), 2), np.iinfo(np.int64).max, np.int64)
        RUN_BOXES[kind].each(size, *members, boxes)
        codes = cp.empty(size, np.uint64)
        MORTON_CODES[kind].each(size, *members, boxes, np.int32((run_count - 1).bit_length()), codes)
        by_code = cp.argsort(codes)
        order[positions], codes = rows[by_code], codes[by_code]
        unresolved = cp.empty(size, bool)
        sizes = map(np.int32, (int(d), size, sorting_pass, _LONGEST_RUN))
        PART_NEIGHBOURS[()].each(size, codes, positions, runs, boxes, *sizes, depths, unresolved)
        if not (left := cp.flatnonzero(unresolved)).size:
            break
        positions, codes, runs = positions[left], codes[left], cp.zeros(left.size, np.int32)
        runs[1:] = cp.cumsum(codes[1:] != codes[:-1], dtype=np.int32)
        run_count = int(runs[-1]) + 1
    return order, depths
