"""A search through the int8 filter: launchers of search/wide_filter.cu and search/wide.cu.

Work is a table of jobs, each a pair of tiles. Every row gets a first limit from its nearest tile. Then the jobs run
in rounds, near tiles first, and the pairs of each round tighten the limits of the next.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.arrays import available_bytes
from gpuclust.backends.cuda.launch import POINT_TYPES, Kernel, Struct, current_device, pointer_type
from gpuclust.backends.protocol import Array

_QUERIES = ("Nearest", "Foreign", "Within")
ENCODE_ROWS = Kernel("search/wide.cu", "encode_rows", POINT_TYPES)
SET_BARS = Kernel("search/wide.cu", "set_bars", product(_QUERIES))
DECIDE_PAIRS = Kernel("search/wide.cu", "decide_pairs", [(*kind, query) for kind in POINT_TYPES for query in _QUERIES])
FILTER_CODES = Kernel(
    "search/wide_filter.cu", "filter_codes", product(("FOR_BOTH", "FOR_ROWS", "SEEDS"), (False, True), (3, 2)), 80
)

# As in search/codes.cuh and search/wide_filter.cu.
MOST_DIMENSIONS = 16384
_BLOCK = _SLAB = 128
_STAGE_BYTES = 2 * _BLOCK * _SLAB
_STATIC_SHARED_BYTES = 10 * 1024
_GROUPS_OF_A_SEED_JOB = 8

_MOST_JOBS = 65535  # of one launch
_ROOM_PER_SLOT = 64
_BYTES_PER_CANDIDATE = 24  # with its record, in a radius search
_GRID_SAMPLE_ROWS = 128
# On sentence embeddings, clamping one value in a thousand let the fewest pairs through.
_SHARE_NOT_CLAMPED = 0.999
_SAMPLED_JOBS = 1024
# Deciding a pair costs as much as filtering about 400 in int8, or 100 in float16. So float16 is faster once about
# 1 pair in 130 passes needlessly, beyond the few for each wanted one that loose first limits account for.
_MOST_NEEDLESS_SHARE = 1 / 256
_PASSES_PER_WANTED_PAIR = 4


@dataclass(frozen=True)
class Grid:
    """A row x has the code round(scale * (x - centre)), clamped to int8."""

    centre: Array
    scale: float


def fit_grid(points: Array) -> Grid | None:
    """None where nearly all values are alike, as in sparse rows."""
    sample = points[:: math.ceil(len(points) / _GRID_SAMPLE_ROWS)].get().astype(np.float64)
    # NumPy's median and quantile would take twice as long.
    centre, rank = np.sort(sample.T.copy())[:, len(sample) // 2].copy(), int(_SHARE_NOT_CLAMPED * sample.size)
    reach = np.partition(abs(sample - centre), rank, axis=None)[rank]
    return Grid(cp.asarray(centre), 127 / reach) if reach > 1e-150 else None


class Codes:
    """Some rows of a tile index in int8. `members` are their ascending slots there, and `sizes` counts them by tile."""

    def __init__(self, points: Array, tile_rows: Array, members: Array, sizes: np.ndarray, grid: Grid) -> None:
        self.points, self.sizes, self.grid = points, sizes, grid
        self.first_block = np.concatenate([[0], np.cumsum(-(-sizes // _BLOCK))])
        tile = np.repeat(np.arange(len(sizes)), np.diff(self.first_block))
        before = _BLOCK * (np.arange(len(tile)) - self.first_block[tile])
        blocks = [tile, (np.cumsum(sizes) - sizes)[tile] + before, np.minimum(sizes[tile] - before, _BLOCK)]
        self.blocks = cp.asarray(np.stack(blocks, axis=1).astype(np.int32))
        slots, d = len(tile) * _BLOCK, points.shape[1]
        width = _SLAB * math.ceil(d / _SLAB)
        self.rows, self.worst_error = cp.empty(slots, np.int32), cp.zeros(1, np.float32)
        by_slot = cp.empty((slots, width), np.int8), self.rows, cp.empty(slots, np.int32), cp.empty(slots, np.float32)
        self.struct = Struct(*by_slot, self.worst_error, np.int32(width))
        arguments = (tile_rows, members, self.blocks, grid.centre, np.float64(grid.scale), self.struct)
        ENCODE_ROWS[pointer_type(points)].launch(len(tile), 4 * _BLOCK, points, np.int32(d), *arguments)


class Question:
    """What a sweep is asked: one of the structs of search/wide.cu."""

    name: str
    component: Array | None = None  # by row, if only pairs between components count
    seeds = 0  # how many columns of its nearest tile each row needs for a first limit
    _struct: Struct

    def struct(self, pairs: int = 0) -> Struct:
        """With room to take this many pairs."""
        return self._struct

    def first_tiles(self, distances: np.ndarray) -> list[np.ndarray]:
        """For each tile of rows, where to look for seeds."""
        return [distances.argmin(axis=1)]

    def seeded(self) -> None:
        """The sweep will offer the seeds again."""

    def taken(self, wanted: Array) -> None:
        """The last struct has been given wanted[0] pairs."""


class Sweep:
    """`distances` and `gaps` go by (tile of rows, tile of columns). If `rows` is `columns`, each pair is met once."""

    def __init__(
        self, rows: Codes, columns: Codes, distances: np.ndarray, gaps: np.ndarray, question: Question
    ) -> None:
        self._rows, self._columns, self._question = rows, columns, question
        self._distances, self._gaps = distances, gaps
        self._sides = 2 if rows is columns else 1
        self._listing = "FOR_BOTH" if rows is columns else "FOR_ROWS"
        slots, component = len(rows.rows), question.component
        self._limits = cp.full(slots, np.inf)
        # Padding reads the last row's component, to no effect.
        labels = [None if component is None else component[side.rows] for side in (rows, columns)]
        self._wants = Struct(self._limits, cp.empty(slots, np.int32), labels[0])
        self._column_wants = self._wants if rows is columns else Struct(None, None, labels[1])
        room = min(_ROOM_PER_SLOT * max(slots, 1 << 16), available_bytes() // 4 // _BYTES_PER_CANDIDATE)
        self._pairs = cp.empty((max(room, _BLOCK**2), 2), np.int32)  # the smallest job always fits
        self.decided = 0

    def is_sharp(self) -> bool:
        """Whether few pairs pass needlessly, judged on the first block of columns of some of the jobs."""
        self._seed()
        row_tiles, column_tiles = np.nonzero(self._is_needed(self._set_bars()))
        chosen = np.random.default_rng(0).choice(len(row_tiles), min(len(row_tiles), _SAMPLED_JOBS), replace=False)
        row_tiles, column_tiles = row_tiles[chosen], column_tiles[chosen]
        jobs = self._jobs(row_tiles, column_tiles)
        jobs[:, 3] = jobs[:, 2] + 1
        passed = wanted = 0
        for count in self._filter(jobs, self._listing):
            passed, wanted = passed + count, wanted + int(self._decide(count, 0)[0])
        pairs = self._rows.sizes[row_tiles] @ np.minimum(self._columns.sizes[column_tiles], _BLOCK)
        if seeds := self._question.seeds:  # a blunt filter picks poor seeds, whose limits would excuse its passes
            wanted = min(wanted, 2 * seeds * pairs // self._columns.sizes.mean())
        return passed <= _PASSES_PER_WANTED_PAIR * wanted + _MOST_NEEDLESS_SHARE * pairs

    def run(self) -> None:
        self._seed()
        rank = self._distances.argsort(axis=1).argsort(axis=1)
        if self._sides == 2:  # no tile then meets more others in a round than its share
            rank = np.maximum(rank, rank.T)
        # A round as long as all before it brings each row about as many pairs as it wants.
        first, tiles = 0, rank.shape[1]
        while first < tiles:
            end = first + max(1, min(first, tiles // 8))
            is_due = (first <= rank) & (rank < end) & self._is_needed(self._set_bars())
            for count in self._filter(self._jobs(*np.nonzero(is_due)), self._listing):
                self._question.taken(self._decide(count, self._sides))
            first = end

    def _seed(self) -> None:
        if not (seeds := self._question.seeds):
            return
        # With twice as many groups as seeds, the last seed's rank in the tile is about 1.4 times their number.
        pieces = math.ceil(2 * seeds / _GROUPS_OF_A_SEED_JOB)
        row_tiles = np.flatnonzero(self._rows.sizes)
        for column_tiles in self._question.first_tiles(self._distances):
            self._set_bars()
            for count in self._filter(_cut(self._jobs(row_tiles, column_tiles[row_tiles]), 2, pieces), "SEEDS"):
                self._decide(count, 1)
        self._set_bars()
        self._question.seeded()

    def _set_bars(self) -> Array:
        """Returns each tile's largest limit."""
        rows, tile_limits = self._rows, cp.zeros(len(self._rows.sizes))
        scale, d = np.float64(rows.grid.scale), np.int32(rows.points.shape[1])
        arguments = (rows.struct, self._wants, rows.blocks, self._columns.worst_error, scale, d, tile_limits)
        SET_BARS[self._question.name].launch(len(rows.blocks), _BLOCK, *arguments, self._question.struct())
        return tile_limits

    def _is_needed(self, tile_limits: Array) -> np.ndarray:
        needed = (self._gaps <= tile_limits.get()[:, None]) & (self._rows.sizes > 0)[:, None]
        return np.triu(needed | needed.T) if self._sides == 2 else needed

    def _jobs(self, row_tiles: np.ndarray, column_tiles: np.ndarray) -> np.ndarray:
        rows, columns = self._rows.first_block, self._columns.first_block
        return np.stack(
            [rows[row_tiles], rows[row_tiles + 1], columns[column_tiles], columns[column_tiles + 1]], axis=1
        )

    def _filter(self, jobs: np.ndarray, listing: str) -> Iterator[int]:
        """Yields how many pairs the list holds, as often as it takes. Jobs that overflow it are divided."""
        waiting = [jobs[first : first + _MOST_JOBS] for first in range(0, len(jobs), _MOST_JOBS)]
        while waiting:
            found = self._launch_filter(jobs := waiting.pop(), listing)
            if found > len(self._pairs):
                parts = math.ceil(2 * found / len(self._pairs))
                if len(jobs) == 1:
                    jobs = _cut(jobs, 0 if jobs[0, 1] - jobs[0, 0] > 1 else 2, parts)
                waiting += np.array_split(jobs, min(parts, len(jobs)))
            elif found:
                yield found

    def _launch_filter(self, jobs: np.ndarray, listing: str) -> int:
        # Two blocks on a multiprocessor hide more waiting than a third stage.
        stages = 3 if current_device().shared_bytes >= 2 * (3 * _STAGE_BYTES + _STATIC_SHARED_BYTES) else 2
        found = cp.zeros(1, np.uint64)
        FILTER_CODES[listing, self._question.component is not None, stages].launch(
            ((jobs[:, 1] - jobs[:, 0]).max(), len(jobs)),
            _BLOCK,
            *(self._rows.struct, self._wants, self._columns.struct, self._column_wants),
            cp.asarray(jobs.astype(np.int32)),
            Struct(self._pairs, found, np.uint64(len(self._pairs))),
            shared_bytes=stages * _STAGE_BYTES,
        )
        return int(found.get()[0])

    def _decide(self, count: int, sides: int) -> Array:
        rows, columns, wanted = self._rows, self._columns, cp.zeros(1, np.uint64)
        DECIDE_PAIRS[pointer_type(rows.points), self._question.name].each(
            count,
            *(rows.points, rows.rows, columns.points, columns.rows, np.int32(rows.points.shape[1])),
            *(self._limits, self._pairs, np.int64(count), np.int32(sides), wanted),
            self._question.struct(count if sides else 0),
        )
        self.decided += count
        return wanted


def _cut(jobs: np.ndarray, field: int, pieces: int) -> np.ndarray:
    """Each job with its rows (field 0) or its columns (field 2) in up to `pieces` even ranges."""
    first, end = jobs[:, field, None], jobs[:, field + 1, None]
    cuts = first + (end - first) * np.arange(pieces + 1) // pieces
    parts = np.repeat(jobs, pieces, axis=0)
    parts[:, field], parts[:, field + 1] = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    return parts[parts[:, field] < parts[:, field + 1]]
