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
    Pairs,
    RadiusSearch,
    least_of_rows,
    measure,
    radix_order,
)
from gpuclust.backends.cpu.threads import map_blocks, run_blocks, spans
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Membership, Neighbors

# The tree updates a sum of squares once for each level, of which float64 allows some thousands for each dimension.
_TREE_ROUNDING = 2.0**-36


class TreeIndex(RadiusSearch):
    def __init__(self, points: Array) -> None:
        self.points = points
        self.tree = cKDTree(points, leafsize=LEAF, balanced_tree=False, compact_nodes=COMPACT)
        self.order = self.tree.indices.astype(np.int32)

    @cached_property
    def _levels(self) -> list[boxes.Boxes]:
        return boxes.hierarchy(self.tree.data.take(self.order, axis=0))

    def nearest(self, k: int, queries: Self | None = None) -> Neighbors:
        source, n = queries or self, len(self.points)
        lists = Neighbors(np.empty((len(source.order), k)), np.empty((len(source.order), k), np.int32))

        def search(rows: Array, asked: int) -> None:
            """Ask the tree for more rows than are wanted, until the last is clearly too far to tie."""
            distances, partners = self.tree.query(source.tree.data.take(rows, axis=0), range(1, asked + 1))
            repeated = np.repeat(rows, asked)
            squared = measure(source.tree.data, repeated, self.tree.data, partners.ravel()).squared
            if queries is None:
                squared[repeated == partners.ravel()] = np.inf
            squared, partners = least_of_rows(squared.reshape(-1, asked), partners, k)
            lists.squared[rows], lists.indices[rows] = squared, partners
            if asked < n:
                unsure = rows[squared[:, -1] >= distances[:, -1] ** 2 * (1 - _TREE_ROUNDING) - 2.0**-1000]
                for span in spans(len(unsure), CACHED_VALUES // asked):
                    search(unsure[span], min(2 * asked, n))

        asked = min(k + 1 + (queries is None), n)
        run_blocks(lambda span: search(source.order[span], asked), spans(len(source.order), CACHED_VALUES // asked))
        return lists

    def close_pairs(self, limit: float) -> Iterator[Pairs]:
        step, top = boxes.close_children(self._levels, limit), len(self._levels) - 1
        handover, root = min(top, 4), np.zeros(1, np.intp)

        def finish(nodes: tuple[Array, Array]) -> list[Pairs]:
            found = []
            for ours, theirs in boxes.descend(step, handover, *nodes):
                pairs = measure(self.tree.data, self.order.take(ours), self.tree.data, self.order.take(theirs))
                found.append(pairs.where(pairs.squared <= limit))
            return found

        batches = (
            (ours[span], theirs[span])
            for ours, theirs in boxes.descend(step, top, root, root, handover)
            for span in spans(len(ours), 2**11)
        )
        return chain.from_iterable(map_blocks(finish, batches if top else ()))

    def nearest_foreign(
        self, rows: Array, own: Membership, bound: Array, queries: tuple[Self, Membership] | None = None
    ) -> tuple[Array, Array]:
        source, theirs = queries or (self, own)
        edges = ForeignEdges(source.tree.data, theirs, self.tree.data, own, bound)
        if len(rows):
            is_asked = np.zeros(len(source.order), bool)
            is_asked[rows] = True
            positions = np.flatnonzero(is_asked.take(source.order))
            positions = positions.take(radix_order(theirs.component.take(source.order.take(positions))))
            boxes.search_foreign(self._levels, self.order, source.order.take(positions), positions, edges)
        return edges.least(rows)


LEAF = 16
COMPACT = False
