"""Tiles of wide rows. Large searches go through the int8 filter where a sample shows it to be sharp."""

from __future__ import annotations

import math
from functools import cached_property, partial

import cupy as cp
import numpy as np

from gpuclust.backends.cuda import wide_sweep
from gpuclust.backends.cuda.arrays import add_at, available_bytes
from gpuclust.backends.cuda.gate import Gate
from gpuclust.backends.cuda.launch import ROW_DTYPES, Kernel, Struct, current_device
from gpuclust.backends.cuda.queries import crossings_struct, empty_lists, lists_struct, sort_lists
from gpuclust.backends.cuda.tile_index import TileIndex, even_tiling
from gpuclust.backends.cuda.wide_sweep import Codes, Grid, Question, Sweep, fit_grid
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors, Tiling

PLACE_PAIRS = Kernel("search/wide.cu", "place_pairs")

DIMENSIONS = range(32, wide_sweep.MOST_DIMENSIONS + 1)
# Codes are padded to 128 values, which cost as much as 64 in float16. Narrower rows gain only with long lists,
# whose upkeep stalls the float16 sweep.
FEWEST_DIMENSIONS = 65
_LONG_LIST = 48
# Pairs times dimensions. The float16 sweep does less in the few milliseconds that the rounds wait on the host.
_LEAST_WORK = 4e11
_LONGEST_LIST = 256  # for longer ones a tile has too few groups of seeds
_SAMPLED_ROWS = 4096
_FEWEST_ROWS_A_TILE = 8  # of those that search for other components; each tile is padded to 128
_BYTES_PER_SLOT = 168  # its padding and its terms


class _Nearest(Question):
    name = "Nearest"

    def __init__(self, n: int, k: int, among_themselves: bool) -> None:
        self.lists, self.seeds = empty_lists(n, k), k + among_themselves
        self._struct = Struct(lists_struct(self.lists), cp.zeros(n, np.int32), np.int32(among_themselves))

    def struct(self, pairs: int = 0) -> Struct:
        return self._struct

    def seeded(self) -> None:
        self.lists.squared.fill(np.inf)
        self.lists.indices.fill(-1)


class _Foreign(Question):
    name, seeds = "Foreign", 1

    def __init__(self, membership: Components, bound: Array, tile_component: np.ndarray) -> None:
        n = len(membership.component)
        self.component, self._tile_component, self.best = membership.component, tile_component, empty_lists(n, 1)
        self._struct = Struct(crossings_struct(self.best, membership, bound), cp.zeros(n, np.int32))

    def struct(self, pairs: int = 0) -> Struct:
        return self._struct

    def first_tiles(self, distances: np.ndarray) -> list[np.ndarray]:
        """The nearest tile may hold one component alone. Its rows then need the nearest that holds another."""
        nearest = distances.argmin(axis=1)
        is_alike = self._tile_component == self._tile_component[nearest, None]
        return [nearest, np.where(is_alike, np.inf, distances).argmin(axis=1)]


class _Within(Question):
    """Counts the pairs, and keeps them while they take a small share of the memory."""

    name = "Within"

    def __init__(self, n: int, limit: float, sides: int) -> None:
        self.counts, self._limit, self._sides = cp.zeros(n, np.int64), np.float64(limit), np.int32(sides)
        self.records: list[tuple[Array, Array]] | None = []
        self._room = available_bytes() // 3

    def struct(self, pairs: int = 0) -> Struct:
        self._newest = cp.empty((pairs, 2), np.int32), cp.empty(pairs)
        return Struct(self.counts, *self._newest, self._limit)

    def taken(self, wanted: Array) -> None:
        count = int(wanted[0])
        self._room -= 16 * count
        if self.records is None or self._room < 0:
            self.records = None
        else:
            self.records.append((self._newest[0][:count].copy(), self._newest[1][:count].copy()))

    def place(self, pairs: Struct) -> None:
        while self.records:
            ends, squared = self.records.pop()
            PLACE_PAIRS[()].each(len(ends), ends, squared, np.int64(len(ends)), self._sides, pairs)


class WideIndex(TileIndex):
    _insists = False  # on the filter, however blunt

    def __init__(self, points: Array, partition: Tiling) -> None:
        super().__init__(points, partition)
        self.decided_from_codes = 0  # pairs that passed the int8 filter, over all searches so far
        self._counted: tuple[float, TileIndex | None, _Within] | None = None

    def nearest(self, k: int, queries: TileIndex | None = None) -> Neighbors:
        asking = queries or self
        if k <= _LONGEST_LIST and self._is_worth_trying(len(asking.points), k):
            question = _Nearest(len(asking.points), k, queries is None)
            if self._answer(question, queries):
                sort_lists(question.lists)
                return question.lists
            del question
        return super().nearest(k, queries)

    def count_within(self, limit: float, queries: TileIndex | None = None) -> Array:
        asking, self._counted = queries or self, None
        if self._is_worth_trying(len(asking.points)):
            question = _Within(len(asking.points), limit, 2 if queries is None else 1)
            if self._answer(question, queries):
                self._counted = limit, queries, question
                return question.counts
        return super().count_within(limit, queries)

    def _find_pairs(self, pairs: Struct, limit: float, queries: TileIndex | None) -> None:
        counted, self._counted = self._counted, None
        if counted and counted[:2] == (limit, queries) and counted[2].records is not None:
            counted[2].place(pairs)
        else:
            super()._find_pairs(pairs, limit, queries)

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        # When most rows search, their lists lie inside separate clusters, which planes skip once each has its tiles.
        has_clusters = 4 * len(rows) > len(self.points) and self._laid_out_by(membership, len(rows), len(bound))
        if not has_clusters and len(rows) >= _FEWEST_ROWS_A_TILE * self._count and self._is_worth_trying(len(rows)):
            question = _Foreign(membership, bound, self._publish_components(membership)[1].get())
            if self._answer(question, self, cp.sort(self._slot_of_row[rows])):
                return question.best.squared.ravel()[rows], question.best.indices.ravel()[rows]
        return super().nearest_foreign(rows, membership, bound)

    def _is_worth_trying(self, rows: int, k: int = 1) -> bool:
        n, d = self.points.shape
        # The float16 sweep gives a multiprocessor 256 rows, and takes no less time for fewer than fill the card.
        work = max(rows, 256 * current_device().multiprocessors) * n * d
        return (
            (d >= FEWEST_DIMENSIONS or k >= _LONG_LIST)
            and work >= _LEAST_WORK
            and (rows + n) * (d + _BYTES_PER_SLOT) <= available_bytes()
            and GATES[self.points.dtype.name].is_open()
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
        sample = self._encode(asking, members[:: math.ceil(len(members) / _SAMPLED_ROWS)].copy())
        if not (sweep(sample).is_sharp() or self._insists):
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


class _AlwaysWide(WideIndex):
    _insists = True

    def _is_worth_trying(self, rows: int, k: int = 1) -> bool:
        return True


def trial_rows(dtype: str) -> Array:
    """Rows for a check, enough to keep every multiprocessor busy: a cloud of 12 dimensions, turned into 136."""
    random = np.random.default_rng(0)
    cloud = random.standard_normal((150 * current_device().multiprocessors, 12), np.float32)
    return cp.asarray((cloud @ random.standard_normal((12, 136), np.float32)).astype(dtype))


def trial_answers(kind: type[TileIndex], rows: Array) -> tuple[TileIndex, list[np.ndarray]]:
    """An index of that kind, and its answer to each kind of search."""
    n = len(rows)
    index = kind(rows, even_tiling(n, 2 + n // 2000))
    own, asked = index.nearest(3), index.nearest(1, kind(rows[:40], even_tiling(40)))
    limit = float(np.median(own.squared.get()))
    row_starts = np.concatenate([[0], index.count_within(limit).get().cumsum()])
    numbers, component = np.arange(n, dtype=np.int32), np.arange(n, dtype=np.int32) % 3
    membership = Components(cp.asarray(component), None)
    weights = index.nearest_foreign(cp.asarray(numbers[: n // 4]), membership, cp.full(3, np.inf))[0].get()
    found = (own.squared, own.indices, asked.indices, *index.fill_within(limit, cp.asarray(row_starts)))
    return index, [*(array.get() for array in found), np.array([weights[label::3].min() for label in range(3)])]


def _agrees_with_tiles(dtype: str) -> bool:
    rows = trial_rows(dtype)
    index, found = trial_answers(_AlwaysWide, rows)
    used_codes_alone = not index.work.get().any()
    return used_codes_alone and all(map(np.array_equal, found, trial_answers(TileIndex, rows)[1]))


GATES = {
    dtype: Gate(
        f"the int8 search of {dtype} rows",
        [wide_sweep.FILTER_CODES, wide_sweep.DECIDE_PAIRS],
        partial(_agrees_with_tiles, dtype),
    )
    for dtype in ROW_DTYPES
}
