"""Searches in few dimensions. SciPy's k-d tree orders the rows and proposes neighbours."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from scipy.spatial import cKDTree

from gpuclust.backends.cpu import boxes
from gpuclust.backends.cpu.pairs import (
    CACHED_VALUES,
    ForeignEdges,
    HostRadiusSearch,
    Pairs,
    measure,
    positions_of,
    radix_order,
    rows_with_any,
    squared_lengths,
)
from gpuclust.backends.cpu.threads import map_blocks, run_blocks, spans, thread_count
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors

# The tree updates a sum of squares once for each level, of which float64 allows some thousands for each dimension.
_TREE_ROUNDING = 2.0**-36
_FEWEST_IN_A_BATCH = 1024


class KdTreeIndex(HostRadiusSearch):
    def __init__(self, points: Array) -> None:
        self.points = points
        # The tree reads rows where they lie, so it gets a copy with near rows near in memory.
        self.stored_rows = _grid_order(points).astype(np.int32)
        self.tree = cKDTree(
            points.take(self.stored_rows, axis=0), 16 if points.shape[1] < 4 else 32, balanced_tree=False
        )
        self.order = self.stored_rows.take(self.tree.indices)

    @cached_property
    def _levels(self) -> list[boxes.BoxLevel]:
        return boxes.hierarchy(self.tree.data.take(self.tree.indices, axis=0))

    def nearest(self, k: int, queries: Self | None = None) -> Neighbors:
        source, (n, d) = queries or self, self.points.shape
        lists = Neighbors(np.empty((len(source.order), k)), np.empty((len(source.order), k), np.int32))
        skipped = int(queries is None)  # a row is its own nearest, or ties with it
        asked = min(skipped + k + 1, n)
        even_share = max(len(source.order) // (2 * thread_count()) + 1, _FEWEST_IN_A_BATCH)
        batches = spans(len(source.order), min(CACHED_VALUES // asked, 2**14 // d, even_share))
        run_blocks(lambda span: self._search(source, source.tree.indices[span], asked, skipped, lists), batches)
        return lists

    def _search(self, source: Self, stored: Array, asked: int, skipped: int, lists: Neighbors) -> None:
        """Ask the tree for more rows than are wanted, until the last is clearly too far to tie."""
        (n, d), k = self.points.shape, lists.indices.shape[1]
        rows, places = source.stored_rows.take(stored), source.tree.data.take(stored, axis=0)
        distances, found = self.tree.query(places, range(1, asked + 1))
        differences = self.tree.data.take(found.ravel(), axis=0)
        differences -= np.repeat(places, asked, axis=0)
        squared, partners = squared_lengths(differences).reshape(-1, asked), self.stored_rows.take(found)
        if (unsorted := rows_with_any(squared[:, 1:] <= squared[:, :-1])).size:
            again = squared[unsorted]
            if skipped:
                again[partners[unsorted] == rows[unsorted, None]] = -1
            order = np.lexsort((partners[unsorted], again)) + asked * unsorted[:, None]
            squared[unsorted], partners[unsorted] = squared.take(order), partners.take(order)
        _put_rows(lists.squared, rows, squared[:, skipped : skipped + k])
        _put_rows(lists.indices, rows, partners[:, skipped : skipped + k])
        if asked < n:
            is_unsure = squared[:, skipped + k - 1] >= distances[:, -1] ** 2 * (1 - _TREE_ROUNDING) - 2.0**-1000
            unsure = stored[is_unsure]
            for span in spans(len(unsure), CACHED_VALUES // (asked * d)):
                self._search(source, unsure[span], min(2 * asked, n), skipped, lists)

    def close_pairs(self, limit: float, queries: Self | None = None) -> Iterator[Pairs]:
        source, top = queries or self, len(self._levels) - 1
        asking = boxes.BoxLevel.of_rows(queries.points.take(queries.order, axis=0)) if queries else None
        step = boxes.close_children(self._levels, limit, asking)
        handover, roots = min(top, 4), np.arange(len(source.order) if queries else 1)

        def finish(nodes: tuple[Array, Array]) -> list[Pairs]:
            found = []
            for ours, theirs in boxes.descend(step, handover, *nodes):
                pairs = measure(source.points, source.order.take(ours), self.points, self.order.take(theirs))
                found.append(pairs.where(pairs.squared <= limit))
            return found

        batches = (
            (ours[span], theirs[span])
            for ours, theirs in boxes.descend(step, top, roots, np.zeros_like(roots), handover)
            for span in spans(len(ours), 2**11)
        )
        return chain.from_iterable(map_blocks(finish, batches))

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        edges = ForeignEdges(self.points, membership, bound)
        if len(rows):
            positions = positions_of(rows, self.order)
            positions = positions.take(radix_order(membership.component.take(self.order.take(positions))))
            boxes.search_foreign(self._levels, self.order, self.order.take(positions), positions, edges)
        return edges.least(rows)


def _grid_order(points: Array) -> Array:
    """The rows by their cell in a coarse grid over the bulk of them."""
    n, d = points.shape
    bits, cells = 16 // d, np.zeros(n, np.uint16)
    sample = np.sort(points[:: n // 256 + 1], axis=0)
    for column, low, high in zip(points.T, sample[len(sample) // 64], sample[~(len(sample) // 64)], strict=True):
        if low < high:
            cells <<= bits
            cells |= ((column.clip(low, high) - low) / (high - low) * (2**bits - 1)).astype(np.uint16)
    return np.argsort(cells, kind="stable")


def _put_rows(table: Array, rows: Array, values: Array) -> None:
    """table[rows] = values, with each row moved as one item."""
    item = f"V{table.strides[0]}"
    table.view(item).put(rows, np.ascontiguousarray(values).view(item))
