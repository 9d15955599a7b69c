"""The structs of search/queries.cuh, and the sorts of search/lists.cu, which both kinds of index use."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel, Struct
from gpuclust.backends.dispatch import CPU
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors

SORT_LISTS = Kernel("search/lists.cu", "sort_lists")
SORT_COLUMNS = Kernel("search/lists.cu", "sort_columns")


def empty_lists(n: int, k: int) -> Neighbors:
    return Neighbors(cp.full((n, k), np.inf), cp.full((n, k), -1, np.int32))


def lists_struct(lists: Neighbors) -> Struct:
    return Struct(lists.squared, lists.indices, np.int32(lists.indices.shape[1]))


def are_equal(one: Neighbors, other: Neighbors) -> bool:
    return np.array_equal(one.indices.get(), other.indices.get()) and np.array_equal(
        one.squared.get(), other.squared.get()
    )


def shortlist_room(k: int) -> int:
    """The slots of a Shortlist (search/shortlist.cuh) for k entries: it takes in at least k / 2 between two sorts."""
    return 1 << (k + k // 2 + 31).bit_length()


def sort_lists(lists: Neighbors) -> None:
    n = len(lists.indices)
    SORT_LISTS[()].each(n, lists_struct(lists), np.int32(n), threads=128)


def crossings_struct(best: Neighbors, membership: Components, bound: Array) -> Struct:
    return Struct(lists_struct(best), membership.component, membership.core, bound.copy())


class DeviceRadiusSearch(ABC):
    """Counting and filling are one search, run twice."""

    points: Array

    @abstractmethod
    def _find_pairs(self, pairs: Struct, limit: float, queries: Any) -> None: ...

    @abstractmethod
    def _takes_queries(self) -> bool:
        """Whether `_find_pairs` may be given any. If not, the host answers them."""

    def count_within(self, limit: float, queries: Any = None) -> Array:
        if queries and not self._takes_queries():
            return cp.asarray(_on_host(self).count_within(limit, _on_host(queries)))
        counts = cp.zeros(len((queries or self).points), np.int64)
        self._find_pairs(Struct(counts, None, None, np.float64(limit)), limit, queries)
        return counts

    def fill_within(self, limit: float, row_starts: Array, queries: Any = None) -> tuple[Array, Array]:
        if queries and not self._takes_queries():
            squared, columns = _on_host(self).fill_within(limit, row_starts.get(), _on_host(queries))
            return cp.asarray(squared), cp.asarray(columns)
        n, pairs = len(row_starts) - 1, int(row_starts[-1])
        squared, columns = cp.empty(pairs), cp.empty(pairs, np.int32)
        if pairs:
            self._find_pairs(Struct(row_starts[:-1].copy(), squared, columns, np.float64(limit)), limit, queries)
            SORT_COLUMNS[()].each(n, squared, columns, row_starts, np.int32(n), threads=128)
        return squared, columns


def _on_host(index: DeviceRadiusSearch) -> Any:
    return CPU.search.tree_index(index.points.get().astype(np.float64))


def lists_pairs_of_queries(build: Callable[[Array], DeviceRadiusSearch], d: int) -> bool:
    """The check of a gate on `_find_pairs` with queries. Among small integers, every distance is exact."""
    rows, asked = (np.random.default_rng(n).integers(0, 4, (n, d)).astype(np.float32) for n in (300, 70))
    truth = np.square(asked[:, None] - rows).sum(axis=2)
    is_within, index, queries = truth <= 2 * d, build(cp.asarray(rows)), build(cp.asarray(asked))
    # Counting comes first, since a fill that finds too many pairs would write past its arrays.
    counts = cp.zeros(len(asked), np.int64)
    index._find_pairs(Struct(counts, None, None, np.float64(2 * d)), 2 * d, queries)
    if not np.array_equal(sizes := counts.get(), is_within.sum(axis=1)):
        return False
    squared, columns = cp.empty(sizes.sum()), cp.empty(sizes.sum(), np.int32)
    index._find_pairs(Struct(cp.asarray(sizes.cumsum() - sizes), squared, columns, np.float64(2 * d)), 2 * d, queries)
    found = np.full(truth.shape, -1.0)
    found[np.repeat(np.arange(len(asked)), sizes), columns.get()] = squared.get()
    return np.array_equal(found, np.where(is_within, truth, -1))
