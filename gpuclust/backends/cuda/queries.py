"""The structs of search/queries.cuh, and the launchers of search/lists.cu, which both kinds of index use."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel, Struct
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors

SORT_LISTS = Kernel("search/lists.cu", "sort_lists")
SORT_COLUMNS = Kernel("search/lists.cu", "sort_columns")
PLACE_PAIRS = Kernel("search/lists.cu", "place_pairs")

BYTES_PER_RECORD = 16


def empty_lists(n: int, k: int) -> Neighbors:
    return Neighbors(cp.full((n, k), np.inf), cp.full((n, k), -1, np.int32))


def lists_struct(lists: Neighbors) -> Struct:
    return Struct(lists.squared, lists.indices, np.int32(lists.indices.shape[1]))


def shortlist_room(k: int) -> int:
    """The slots of a Shortlist (search/shortlist.cuh) for k entries: it takes in at least k / 2 between two sorts."""
    return 1 << (k + k // 2 + 31).bit_length()


def sort_lists(lists: Neighbors) -> None:
    n = len(lists.indices)
    SORT_LISTS[()].each(n, lists_struct(lists), np.int32(n), threads=128)


class Crossings:
    """Each row's lightest edge to another component. The rows of a `group`, usually a component, share a bound."""

    def __init__(self, group: Array, core: Array | None, bound: Array) -> None:
        self._best = empty_lists(len(group), 1)
        self.struct = Struct(lists_struct(self._best), group, core, bound.copy())

    def of(self, rows: Array) -> tuple[Array, Array]:
        return self._best.squared.ravel()[rows], self._best.indices.ravel()[rows]


@dataclass(frozen=True)
class Counted:
    """Each row's count of pairs within `limit`, and the pairs themselves if the search could keep them."""

    limit: float
    queries: Any
    counts: Array
    records: list[tuple[Array, Array]] | None = None  # (ends, squared); without queries, each pair once


def first_records(records: tuple[Array, Array], count: int) -> tuple[Array, Array]:
    return records[0][:count].copy(), records[1][:count].copy()


class DeviceRadiusSearch(ABC):
    """Counting and filling are one search, which runs again unless the count kept its pairs."""

    points: Array
    _counted: Counted | None = None

    @abstractmethod
    def _find_pairs(self, pairs: Struct, limit: float, queries: Any) -> None: ...

    def _count_pairs(self, limit: float, queries: Any) -> Counted:
        counts = cp.zeros(len((queries or self).points), np.int64)
        self._find_pairs(Struct(counts, None, None, np.float64(limit)), limit, queries)
        return Counted(limit, queries, counts)

    def count_within(self, limit: float, queries: Any = None) -> Array:
        self._counted = None  # frees the last search's pairs first
        self._counted = self._count_pairs(limit, queries)
        return self._counted.counts

    def fill_within(self, limit: float, row_starts: Array, queries: Any = None) -> tuple[Array, Array]:
        counted, self._counted = self._counted, None
        counted = counted if counted and (counted.limit, counted.queries) == (limit, queries) else None
        n, size = len(row_starts) - 1, int(row_starts[-1])
        squared, columns = cp.empty(size), cp.empty(size, np.int32)
        pairs = Struct(row_starts[:-1].copy(), squared, columns, np.float64(limit))
        if counted and counted.records is not None:
            for ends, kept in counted.records:
                PLACE_PAIRS[()].each(len(ends), ends, kept, np.int64(len(ends)), np.int32(1 if queries else 2), pairs)
        elif size:
            self._find_pairs(pairs, limit, queries)
        SORT_COLUMNS[()].each(n, squared, columns, row_starts, np.int32(n), threads=128)
        return squared, columns
