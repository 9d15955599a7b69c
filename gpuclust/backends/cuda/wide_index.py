"""Tiles of wide rows. Large searches go through the int8 filter where a sample shows it to be sharp."""

from __future__ import annotations

import math
from functools import cached_property, partial

import cupy as cp
import numpy as np

from gpuclust.backends.cuda import wide_sweep
from gpuclust.backends.cuda.arrays import add_at, available_bytes, minimum_at
from gpuclust.backends.cuda.launch import Struct, current_device
from gpuclust.backends.cuda.queries import (
    BYTES_PER_RECORD,
    Counted,
    Crossings,
    empty_lists,
    first_records,
    lists_struct,
    sort_lists,
)
from gpuclust.backends.cuda.tile_index import TileIndex
from gpuclust.backends.cuda.wide_sweep import Codes, Grid, Question, Sweep, fit_grid
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors, Tiling

# Codes are padded to 128 values, which cost as much as 64 in float16.
DIMENSIONS = range(65, wide_sweep.MOST_DIMENSIONS + 1)
# Pairs times dimensions. The float16 sweep does less in the few milliseconds that the rounds wait on the host.
_LEAST_WORK = 4e11
_LONGEST_LIST = 256  # for longer ones a tile has too few groups of seeds
_SAMPLED_ROWS = 4096
_FEWEST_ROWS_A_TILE = 8  # of those that search for other components; each tile is padded to 128
_BYTES_PER_SLOT = 168  # its padding and its terms
# One int8 sweep that serves both sides takes as long as float16 sweeps of about this share of the pairs, in two rounds.
_SHARE_WORTH_FLOORS = 1 / 16


class _Nearest(Question):
    name = "Nearest"

    def __init__(self, n: int, k: int, among_themselves: bool) -> None:
        self.lists, self.seeds = empty_lists(n, k), k + among_themselves
        self._struct = Struct(lists_struct(self.lists), cp.zeros(n, np.int32), np.int32(among_themselves))

    def seeded(self) -> None:
        self.lists.squared.fill(np.inf)
        self.lists.indices.fill(-1)


class _Foreign(Question):
    name, seeds = "Foreign", 1

    def __init__(self, component: Array, crossings: Crossings, tile_component: np.ndarray) -> None:
        self.component, self._tile_component = component, tile_component
        self._struct = Struct(crossings.struct, cp.zeros(len(component), np.int32))

    def first_tiles(self, distances: np.ndarray) -> list[np.ndarray]:
        """The nearest tile may hold one component alone. Its rows then need the nearest that holds another."""
        nearest = distances.argmin(axis=1)
        is_alike = self._tile_component == self._tile_component[nearest, None]
        return [nearest, np.where(is_alike, np.inf, distances).argmin(axis=1)]


class _Within(Question):
    """Counts the pairs, and keeps them while they take a small share of the memory."""

    name = "Within"

    def __init__(self, n: int, limit: float) -> None:
        self.counts, self._limit = cp.zeros(n, np.int64), np.float64(limit)
        self.records: list[tuple[Array, Array]] | None = []
        self._room = available_bytes() // 3

    def struct(self, pairs: int = 0) -> Struct:
        self._newest = cp.empty((pairs, 2), np.int32), cp.empty(pairs)
        return Struct(self.counts, *self._newest, self._limit)

    def taken(self, wanted: Array) -> None:
        count = int(wanted[0])
        self._room -= BYTES_PER_RECORD * count
        if self.records is None or self._room < 0:
            self.records = None
        else:
            self.records.append(first_records(self._newest, count))


class _Floors:
    """Each row's lightest edge to another component, as it was when the row last searched.

    Components only merge, so none of the row's edges will weigh less, and that one is its answer while it still leaves.
    """

    def __init__(self, membership: Components) -> None:
        n = len(membership.component)
        self._membership, self.weights, self.partners = membership, cp.zeros(n), cp.full(n, -1, np.int32)

    def hold_for(self, membership: Components) -> bool:
        before, self._membership = self._membership, membership
        return membership.only_merged_since(before)


class WideIndex(TileIndex):
    def __init__(self, points: Array, partition: Tiling) -> None:
        super().__init__(points, partition)
        self.decided_from_codes = 0  # pairs that passed the int8 filter, over all searches so far
        self._floors: _Floors | None = None

    def nearest(self, k: int, queries: TileIndex | None = None) -> Neighbors:
        asking = queries or self
        if k <= _LONGEST_LIST and self._is_worth_trying(len(asking.points)):
            question = _Nearest(len(asking.points), k, queries is None)
            if self._answer(question, queries):
                sort_lists(question.lists)
                return question.lists
            del question
        return super().nearest(k, queries)

    def _count_pairs(self, limit: float, queries: TileIndex | None) -> Counted:
        n = len((queries or self).points)
        if self._is_worth_trying(n) and self._answer(question := _Within(n, limit), queries):
            return Counted(limit, queries, question.counts, question.records)
        return super()._count_pairs(limit, queries)

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        if not (self._floors and self._floors.hold_for(membership)):
            self._floors = None
            return self._search_anew(rows, membership, bound)
        component, floors, partners = (
            membership.component[rows],
            self._floors.weights[rows],
            self._floors.partners[rows],
        )
        is_known = (partners >= 0) & (membership.component[partners] != component)
        weights, partners, bound = cp.where(is_known, floors, np.inf), cp.where(is_known, partners, -1), bound.copy()
        minimum_at(bound, component, weights)
        if (asking := cp.flatnonzero(~is_known & (floors <= bound[component]))).size:
            weights[asking], partners[asking] = self._search_anew(rows[asking], membership, bound)
        return weights, partners

    def _search_anew(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        n, found = len(self.points), None
        if len(rows) >= _FEWEST_ROWS_A_TILE * self._count and self._is_worth_trying(len(rows)):
            # When most rows search, their lists lie inside separate clusters, which planes may part in a new layout.
            layout = self._laid_out_by(membership, len(rows), len(bound)) if 4 * len(rows) > n else None
            if 4 * len(rows) > n and (layout or self)._share_of_pairs_in_reach(membership) > _SHARE_WORTH_FLOORS:
                found = self._find_floors(rows, membership, float(bound.max()))
            if not found and not layout:
                found = self._ask_foreign(rows, membership, membership.component, bound, both_sides=False)
        return found or super().nearest_foreign(rows, membership, bound)

    def _find_floors(self, rows: Array, membership: Components, limit: float) -> tuple[Array, Array] | None:
        """Where no plane parts the clusters, a search is a whole sweep. This one spares most rows the next."""
        n = len(self.points)
        limits = cp.full(n, -1.0)
        limits[rows] = limit
        if found := self._ask_foreign(rows, membership, cp.arange(n, dtype=np.int32), limits, 2 * len(rows) > n):
            floors = self._floors = self._floors or _Floors(membership)
            floors.weights[rows], floors.partners[rows] = cp.minimum(found[0], limit), found[1]
        return found

    def _ask_foreign(
        self, rows: Array, membership: Components, group: Array, bound: Array, both_sides: bool
    ) -> tuple[Array, Array] | None:
        crossings = Crossings(group, membership.core, bound)
        question = _Foreign(membership.component, crossings, self._publish_components(membership)[1].get())
        is_answered = self._answer(question, None if both_sides else self, cp.sort(self._slot_of_row[rows]))
        return crossings.of(rows) if is_answered else None

    def _is_worth_trying(self, rows: int) -> bool:
        n, d = self.points.shape
        # The float16 sweep gives a multiprocessor 256 rows, and takes no less time for fewer than fill the card.
        work = max(rows, 256 * current_device().multiprocessors) * n * d
        return (
            work >= _LEAST_WORK
            and (rows + n) * (d + _BYTES_PER_SLOT) <= available_bytes()
            and wide_sweep.FILTER_CODES.can_run()
        )

    def _answer(self, question: Question, queries: TileIndex | None, members: Array | None = None) -> bool:
        """False if the filter is too blunt. If only some queries ask, `members` are their ascending slots."""
        if self._grid is None:
            return False
        asking = queries or self
        members, routes = asking._filled_slots if members is None else members, self._routes_from(asking)
        sweep = partial(
            Sweep, columns=self._codes, distances=routes.distances.get(), gaps=routes.gaps.get(), question=question
        )
        sample = members[:: math.ceil(len(members) / _SAMPLED_ROWS)].copy()
        if not sweep(self._encode(asking, sample)).is_sharp():
            return False
        whole = sweep(self._codes if queries is None else self._encode(asking, members))
        whole.run()
        self.decided_from_codes += whole.decided
        return True

    @cached_property
    def _grid(self) -> Grid | None:
        return fit_grid(self.points)

    @cached_property
    def _codes(self) -> Codes:
        return self._encode(self, self._filled_slots)

    def _encode(self, index: TileIndex, members: Array) -> Codes:
        assert self._grid
        sizes = cp.zeros(index._count, np.int32)
        add_at(sizes, index._tile_of_slots(members), 1)
        return Codes(index.points, index._row_of_slot, members, sizes.get().astype(np.int64), self._grid)
