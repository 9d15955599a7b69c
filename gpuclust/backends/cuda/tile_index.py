"""Searches among tiles: launchers of search/tiles.cu and search/sweep.cu."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.arrays import add_at, available_bytes
from gpuclust.backends.cuda.launch import (
    POINT_TYPES,
    STORAGES,
    Instance,
    Kernel,
    Struct,
    current_device,
    pointer_type,
    real_type,
)
from gpuclust.backends.cuda.queries import (
    BYTES_PER_RECORD,
    Counted,
    Crossings,
    DeviceRadiusSearch,
    empty_lists,
    first_records,
    lists_struct,
    sort_lists,
)
from gpuclust.backends.masks import count_true
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors, Tiling

_QUERIES = ("Nearest", "MutualNearest", "Within", "Foreign")
_KINDS = ("float", "double")
# The other kinds are for wide rows only.
_ON_TENSOR_CORES = [*product(STORAGES.values(), ["TENSOR"]), *product(_KINDS, ["TENSOR_ONE_STEP"])]
PACK_TILES = Kernel("search/tiles.cu", "pack_tiles", POINT_TYPES)
PLANE_GAPS = Kernel("search/tiles.cu", "plane_gaps")
PUBLISH_LIMITS = Kernel("search/sweep.cu", "publish_limits", POINT_TYPES)
PUBLISH_COMPONENTS = Kernel("search/sweep.cu", "publish_components", POINT_TYPES)
REACH_IN_FLOAT32 = Kernel("search/tiles.cu", "reach_towards", product(_KINDS, ["FLOAT32"]))
REACH_ON_TENSOR_CORES = Kernel("search/tiles.cu", "reach_towards", _ON_TENSOR_CORES, 80)
SWEEP_IN_FLOAT32 = Kernel("search/sweep.cu", "sweep", product(_KINDS, _QUERIES, ["FLOAT32"]))
# At its default level the assembler hoists addresses out of the outer loops until registers spill.
SWEEP_ON_TENSOR_CORES = Kernel(
    "search/sweep.cu",
    "sweep",
    [(kind, query, engine) for kind, engine in _ON_TENSOR_CORES for query in _QUERIES],
    80,
    ("--ptxas-options=--register-usage-level=2",),
)

# As in search/filter.cuh.
_BLOCK_ROWS = 256
_CHUNK = 64
_STEP_DIMS = 32
_STAGES_BYTES = 4 * (_CHUNK * _STEP_DIMS * 2 + 2 * _CHUNK * 4)
_STATIC_SHARED_BYTES = 18 * 1024

# Serving both sides of a pair needs locks, so it pays only for the far tiles, once limits are tight.
_SHARE_SEARCHED_ALONE = 1 / 16
_MOST_ROWS_SEARCHED_ALONE = 40_000
_FEWEST_TILES_FOR_SYMMETRY = 8

# A row is a stray when it lies beyond 1/32 of its tile's radius, as under 1/64 of the tile's rows do.
_STRAY_TERM = -0.5 / 32**2
_MOST_STRAYS = 1 / 64
_MOST_TILES = 8192
_BYTES_PER_PAIR_OF_TILES = 64
_PAIRS_WORTH_A_NEW_LAYOUT = 2e10

# A radius search must set aside room for its records before it knows their number.
_RECORDS_PER_ROW, _LEAST_RECORDS = 128, 1 << 16


@dataclass(frozen=True)
class _Routes:
    """For each tile of queries and each tile searched."""

    distances: Array  # between centres
    gaps: Array  # squared, between planes
    visit_order: Array


class TileIndex(DeviceRadiusSearch):
    def __init__(self, points: Array, partition: Tiling) -> None:
        self.points = points
        self.work = cp.zeros(2, np.int64)  # pairs filtered and pairs decided in float64, over all searches so far
        n, d = points.shape
        self._kind = pointer_type(points)
        self._steps = math.ceil(d / _STEP_DIMS)
        self._count = len(partition.starts) - 1
        self._sizes = partition.starts[1:] - partition.starts[:-1]
        first_chunk = cp.zeros(self._count + 1, np.int32)
        first_chunk[1:] = cp.cumsum((self._sizes + (_CHUNK - 1)) // _CHUNK)
        self._slots = int(first_chunk[-1]) * _CHUNK
        self._centres = cp.empty((self._count, d), real_type(points))
        self._slot_of_row, self._row_of_slot = cp.empty(n, np.int32), cp.empty(self._slots, np.int32)
        self._chunk_tile, self._terms = cp.empty(self._slots // _CHUNK, np.int32), cp.empty(self._slots, np.float32)
        self._scales, self._first_chunk = cp.empty(self._count), first_chunk
        self._by_component: TileIndex | None = None
        self._tiles = Struct(
            points,
            self._row_of_slot,
            self._chunk_tile,
            first_chunk,
            self._centres,
            self._scales,
            cp.empty(self._slots * self._steps * _STEP_DIMS, np.uint16),
            self._terms,
            np.int32(self._count),
            np.int32(d),
            np.int32(self._steps),
        )
        PACK_TILES[self._kind].launch(
            self._count, _BLOCK_ROWS, self._tiles, partition.order, partition.starts, self._slot_of_row
        )
        self._filled_slots = cp.sort(self._slot_of_row)

    def with_strays_apart(self) -> Self | None:
        """An index with a further tile for the few far rows that blunt a tile's filter, if there are any."""
        tile, is_far = self._tile_of_slots(self._slot_of_row), self._terms[self._slot_of_row] < _STRAY_TERM
        near_counts = cp.zeros(self._count, np.int32)
        add_at(near_counts, tile, ~is_far)
        has_strays = (near_counts < self._sizes) & (near_counts >= (1 - _MOST_STRAYS) * self._sizes)
        return self._regrouped(tile, is_far & has_strays[tile]) if count_true(has_strays) else None

    def _regrouped(self, parts: Array, groups: Array) -> Self | None:
        """An index with a tile for each group of rows in each part. None if that adds no tile, or too many."""
        keys = parts.astype(np.int64) << 32 | groups
        order = cp.argsort(keys)
        keys = keys[order]
        cuts = cp.flatnonzero(keys[1:] != keys[:-1]) + 1
        if (
            not self._count <= len(cuts) < _MOST_TILES
            or 4 * _BYTES_PER_PAIR_OF_TILES * len(cuts) ** 2 > available_bytes()
        ):
            return None
        starts = cp.concatenate([cp.asarray([0]), cuts, cp.asarray([len(keys)])])
        return type(self)(self.points, Tiling(order.astype(np.int32), starts.astype(np.int32)))

    def _tile_of_slots(self, slots: Array) -> Array:
        return self._chunk_tile[slots // _CHUNK]

    def nearest(self, k: int, queries: TileIndex | None = None) -> Neighbors:
        asking = queries or self
        routes = self._routes_from(asking)
        lists = empty_lists(len(asking.points), k)
        query = Struct(lists_struct(lists), np.int32(queries is None))
        if queries or self._count < _FEWEST_TILES_FOR_SYMMETRY:
            self._sweep("Nearest", query, asking, routes.gaps, routes)
        else:
            rank = int(self._count * min(_SHARE_SEARCHED_ALONE, _MOST_ROWS_SEARCHED_ALONE / len(self.points)))
            horizon = routes.distances[cp.arange(self._count), routes.visit_order[:, rank]]
            is_near = routes.distances <= cp.minimum(horizon[:, None], horizon)
            self._sweep("Nearest", query, self, cp.where(is_near, routes.gaps, np.nan), routes)
            self._sweep_both_sides(lists, ~is_near, routes)
        sort_lists(lists)
        return lists

    def _sweep_both_sides(self, lists: Neighbors, is_due: Array, routes: _Routes) -> None:
        allowances, tile_limits = cp.empty(self._slots, np.uint32), cp.zeros(self._count)
        PUBLISH_LIMITS[self._kind].each(
            self._slots, self._tiles, lists_struct(lists), allowances, tile_limits, np.int32(self._slots)
        )
        # A gap of zero makes every row visit a tile whose own rows may need it.
        gaps = cp.where(is_due & self._owned_pairs(), cp.where(routes.gaps <= tile_limits, 0.0, routes.gaps), np.nan)
        query = Struct(lists_struct(lists), cp.zeros(len(self.points), np.int32))
        self._sweep("MutualNearest", query, self, gaps, routes, words=allowances)

    def _find_pairs(self, pairs: Struct, limit: float, queries: TileIndex | None) -> None:
        unkept = Struct(pairs, None, None, None, np.uint64(0), np.int32(queries is None))
        self._sweep_within(unkept, queries)

    def _count_pairs(self, limit: float, queries: TileIndex | None) -> Counted:
        n = len((queries or self).points)
        room = min(max(_RECORDS_PER_ROW * n, _LEAST_RECORDS), available_bytes() // 3 // BYTES_PER_RECORD + 1)
        counts, found = cp.zeros(n, np.int64), cp.zeros(1, np.uint64)
        records = cp.empty((room, 2), np.int32), cp.empty(room)
        pairs = Struct(counts, None, None, np.float64(limit))
        self._sweep_within(Struct(pairs, *records, found, np.uint64(room), np.int32(queries is None)), queries)
        size = int(found[0])
        return Counted(limit, queries, counts, [first_records(records, size)] if size <= room else None)

    def _sweep_within(self, query: Struct, queries: TileIndex | None) -> None:
        routes = self._routes_from(queries or self)
        gaps = routes.gaps if queries else cp.where(self._owned_pairs(), routes.gaps, np.nan)
        self._sweep("Within", query, queries or self, gaps, routes)

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        return (self._laid_out_by(membership, len(rows), len(bound)) or self)._search_foreign(rows, membership, bound)

    def _laid_out_by(self, membership: Components, searching: int, components: int) -> TileIndex | None:
        """Planes cannot part tiles that hold several clusters. Components only merge, so one new layout is enough."""
        is_costly = searching * len(self.points) * self._steps >= _PAIRS_WORTH_A_NEW_LAYOUT
        if self._by_component is None and is_costly and components < _MOST_TILES:
            component, sizes = membership.component, cp.zeros(components, np.int32)
            add_at(sizes, component, 1)
            # The splits cut a small cluster into many pieces, too many to give a tile each. It is put together again.
            parts = self._tile_of_slots(self._slot_of_row) * (sizes > int(self._sizes.max()))[component]
            self._by_component = self._regrouped(parts, component)
        return self._by_component

    def _publish_components(self, membership: Components) -> tuple[Array, Array]:
        """Each slot's component, and each tile's or -1."""
        components, tile_component = cp.empty(self._slots, np.uint32), cp.empty(self._count, np.int32)
        PUBLISH_COMPONENTS[self._kind].launch(
            self._count, 256, self._tiles, membership.component, components, tile_component
        )
        return components, tile_component

    def _share_of_pairs_in_reach(self, membership: Components) -> float:
        """An estimate for a search for other components, from one row of each tile: what share no plane rules out."""
        routes, tile_component = self._own_routes, self._publish_components(membership)[1]
        spreads = -2 * self._terms[self._first_chunk[:-1] * _CHUNK] / self._scales**2
        tiles = cp.where(tile_component < 0, -1 - cp.arange(self._count, dtype=np.int32), tile_component)
        is_foreign = tiles != tiles[:, None]
        likely_edges = spreads + cp.where(is_foreign, routes.distances**2 + spreads, np.inf).min(axis=1)
        # The least of many edges is lighter than a likely one.
        is_reached = (is_foreign | (tiles < 0)) & (routes.gaps <= likely_edges[:, None] / 2)
        shares = self._sizes / len(self.points)
        return float((is_reached * shares * shares[:, None]).sum())

    def _search_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        components, tile_component = self._publish_components(membership)
        crossings = Crossings(membership.component, membership.core, bound)
        query = Struct(crossings.struct, cp.zeros(len(self.points), np.int32))
        routes = self._own_routes
        # Few rows would leave the card idle, so their tiles are dealt out among several blocks.
        shares = min(
            self._count, math.ceil(4 * current_device().multiprocessors * _BLOCK_ROWS / max(len(rows), _BLOCK_ROWS))
        )
        slots = cp.sort(self._slot_of_row[rows])
        self._sweep(
            "Foreign",
            query,
            self,
            routes.gaps,
            routes,
            words=components,
            tile_component=tile_component,
            slots=slots,
            shares=shares,
        )
        return crossings.of(rows)

    def _owned_pairs(self) -> Array:
        """True for one order of each pair of tiles, and about equally often in every row."""
        tiles = cp.arange(self._count, dtype=np.int32)
        ahead = tiles - tiles[:, None]
        return cp.where(ahead >= 0, 2 * ahead <= self._count, -2 * ahead > self._count)

    def _routes_from(self, asking: TileIndex) -> _Routes:
        if asking is self:
            return self._own_routes
        return self._routes(*self._reach_towards(asking), asking._reach_towards(self)[1])

    @cached_property
    def _own_routes(self) -> _Routes:
        distances, reaches = self._reach_towards(self)
        return self._routes(distances, reaches, reaches)

    def _routes(self, distances: Array, reaches: Array, reaches_back: Array) -> _Routes:
        gaps = cp.empty(distances.shape)
        sizes = map(np.int32, (*gaps.shape, self.points.shape[1]))
        PLANE_GAPS[()].each(gaps.size, distances, reaches, reaches_back, gaps, *sizes)
        return _Routes(distances, gaps, cp.argsort(distances, axis=1).astype(np.int32))

    def _reach_towards(self, other: TileIndex) -> tuple[Array, Array]:
        distances, reaches = cp.empty((other._count, self._count)), cp.empty((other._count, self._count))
        grid = (self._count, math.ceil(other._count / _BLOCK_ROWS))
        overflow, shared_bytes = self._room_for_rows(grid)
        arguments = (self._tiles, other._centres, np.int32(other._count), distances, reaches, overflow)
        kernel = self._instance(REACH_ON_TENSOR_CORES, REACH_IN_FLOAT32)
        kernel.launch(grid, _BLOCK_ROWS, *arguments, shared_bytes=shared_bytes)
        return distances, reaches

    def _sweep(
        self,
        name: str,
        query: Struct,
        asking: TileIndex,
        gaps: Array,
        routes: _Routes,
        *,
        words: Array | None = None,
        tile_component: Array | None = None,
        slots: Array | None = None,
        shares: int = 1,
    ) -> None:
        slots = asking._filled_slots if slots is None else slots
        grid = (math.ceil(len(slots) / _BLOCK_ROWS), shares)
        overflow, shared_bytes = self._room_for_rows(grid)
        ways = Struct(gaps, routes.visit_order, tile_component, np.int32(self._count))
        plan = Struct(ways, slots, words, overflow, self.work, np.int32(len(slots)))
        kernel = self._instance(SWEEP_ON_TENSOR_CORES, SWEEP_IN_FLOAT32, name)
        kernel.launch(grid, _BLOCK_ROWS, asking._tiles, self._tiles, plan, query, shared_bytes=shared_bytes)

    def _instance(self, tensor: Kernel, plain: Kernel, *arguments: str) -> Instance:
        if not tensor.can_run():
            return plain[self._kind, *arguments, "FLOAT32"]
        return tensor[self._kind, *arguments, "TENSOR_ONE_STEP" if self._steps == 1 else "TENSOR"]

    def _room_for_rows(self, grid: tuple[int, int]) -> tuple[Array | None, int]:
        """(global array or None, shared bytes): a block's float16 rows stay in shared memory if they fit."""
        halves = _BLOCK_ROWS * self._steps * _STEP_DIMS
        if _STAGES_BYTES + 2 * halves + _STATIC_SHARED_BYTES <= current_device().shared_bytes:
            return None, _STAGES_BYTES + 2 * halves
        return cp.empty(grid[0] * grid[1] * halves, np.uint16), _STAGES_BYTES
