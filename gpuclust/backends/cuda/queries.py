"""The structs of search/queries.cuh, and the sorts of search/lists.cu, which both kinds of index use."""

from abc import ABC, abstractmethod

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel, Struct
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors

SORT_LISTS = Kernel("search/lists.cu", "sort_lists")
SORT_COLUMNS = Kernel("search/lists.cu", "sort_columns")


def empty_lists(n: int, k: int) -> Neighbors:
    return Neighbors(cp.full((n, k), np.inf), cp.full((n, k), -1, np.int32))


def lists_struct(lists: Neighbors) -> Struct:
    return Struct(lists.squared, lists.indices, np.int32(lists.indices.shape[1]))


def sort_lists(lists: Neighbors) -> None:
    n = len(lists.indices)
    SORT_LISTS[()].each(n, lists_struct(lists), np.int32(n), threads=128)


def crossings_struct(best: Neighbors, membership: Components, bound: Array) -> Struct:
    return Struct(lists_struct(best), membership.component, membership.core, bound.copy())


class RadiusSearch(ABC):
    """Counting and filling are one search, run twice."""

    points: Array

    @abstractmethod
    def _find_pairs(self, pairs: Struct) -> None: ...

    def count_within(self, limit: float) -> Array:
        counts = cp.zeros(len(self.points), np.int64)
        self._find_pairs(Struct(counts, None, None, np.float64(limit)))
        return counts

    def fill_within(self, limit: float, row_starts: Array) -> tuple[Array, Array]:
        n, pairs = len(self.points), int(row_starts[-1])
        squared, columns = cp.empty(pairs), cp.empty(pairs, np.int32)
        if pairs:
            self._find_pairs(Struct(row_starts[:-1].copy(), squared, columns, np.float64(limit)))
            SORT_COLUMNS[()].each(n, squared, columns, row_starts, np.int32(n), threads=128)
        return squared, columns
