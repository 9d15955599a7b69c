"""Searches in many dimensions: planes rule out tiles and rows, a matrix product filters pairs, and few are measured."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpuclust import progress
from gpuclust.backends.cpu.frames import Frame, floods, frame_type, pairs_at_once, true_cells, visits
from gpuclust.backends.cpu.pairs import ForeignEdges, Pairs, RadiusSearch, joined, keep_nearest, measure
from gpuclust.backends.cpu.threads import map_blocks, run_blocks, spans
from gpuclust.backends.cpu.tile_foreign import search_foreign
from gpuclust.backends.cpu.tiles import Planes, Tiles
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Membership, Neighbors, Partition

Visit = tuple[int, Array, bool]  # a target tile, query tiles, and whether the target's rows are queries too


class TileIndex(RadiusSearch):
    def __init__(self, points: Array, partition: Partition) -> None:
        self.points = points
        self.tiles = Tiles.of(points, partition)

    @cached_property
    def _planes(self) -> Planes:
        return Planes.between(self.tiles, self.tiles)

    def nearest(self, k: int, queries: Self | None = None) -> Neighbors:
        """Seed each list from the nearest tiles, then sweep the tiles that could still improve it."""
        source = queries or self
        planes = Planes.between(self.tiles, queries.tiles) if queries else self._planes
        n = len(source.points)
        lists = Neighbors(np.empty((n, k)), np.empty((n, k), np.int32))
        is_left = np.ones(planes.gaps.shape, bool)
        room = pairs_at_once()

        def seed(tile: int) -> None:
            chosen = self._seed_tiles(planes, tile, source.tiles.radii[tile], k)
            is_left[chosen, tile] = False
            dtype = frame_type(source.tiles, tile, 0)
            for pairs in self._seed_pairs(source, tile, chosen, k + (queries is None), room, dtype):
                keep_nearest(lists, pairs if queries else pairs.where(pairs.rows != pairs.partners), first=True)

        run_blocks(seed, range(len(source.tiles.centres)))
        limits = lists.squared[source.tiles.rows, -1]
        is_left &= planes.gaps <= np.sqrt(source.tiles.largest(limits))
        if not is_left.any():
            return lists
        is_shared = np.zeros_like(is_left) if queries else self._worth_sharing(is_left, limits)
        plan = [(*visit, True) for visit in visits(np.triu(is_shared), self.tiles, self.tiles)]
        plan += [(*visit, False) for visit in visits(is_left & ~is_shared, self.tiles, source.tiles)]
        waiting, count = [], 0
        for pairs in self._sweep(source, planes, plan, limits):
            waiting.append(pairs)
            count += len(pairs.rows)
            if count > min(n * k // 2, room):
                keep_nearest(lists, joined(waiting))
                limits[:] = lists.squared[source.tiles.rows, -1]  # visits under way may see either value
                waiting, count = [], 0
        keep_nearest(lists, joined(waiting))
        return lists

    def _seed_tiles(self, planes: Planes, query_tile: int, radius: float, k: int) -> Array:
        """Tiles with more than k rows in all, and more tiles while tighter limits repay them."""
        nearest = np.argsort(planes.lengths[:, query_tile], kind="stable")
        sizes = self.tiles.sizes[nearest]
        before = np.cumsum(sizes) - sizes
        repays = (before + sizes // 2 < min(max(SEED * k, 600), 4000 + 4 * k)) & (
            planes.gaps[nearest, query_tile] < radius
        )
        return np.sort(nearest[(before <= k) | repays])

    def _seed_pairs(
        self, source: Self, tile: int, chosen: Array, wanted: int, room: int, dtype: Any
    ) -> Iterator[Pairs]:
        """Pairs that hold the `wanted` nearest, among the `chosen` tiles, of each row in a tile of `source`."""
        frame = Frame(source.tiles, tile, dtype)
        placed, own_terms = frame.place(self.tiles, chosen), frame.own_terms()
        count, rows = len(placed.positions), source.tiles.rows[source.tiles.span(tile)]
        depth = max(count // max(4 * wanted, 32), 1)
        groups = count // depth
        found = []
        for span in spans(len(rows), min(room, SEEDBLOCK) // count):
            lower = placed.terms.T @ own_terms[:, span]
            # Each group's minimum is another row, so the wanted-th least of them bounds the wanted-th distance.
            minima = lower[: depth * groups].reshape(depth, groups, -1).min(axis=0).T.copy()
            minima.sort(axis=1)
            theirs, ours = true_cells(lower <= frame.upper_bounds(minima[:, wanted - 1], own_terms[:, span]))
            if floods(len(ours) - 2 * wanted * len(minima), lower.size, dtype):
                yield from self._seed_pairs(source, tile, chosen, wanted, room, np.float64)
                return
            partners = self.tiles.rows.take(placed.positions.take(theirs))
            found.append(measure(source.points, rows[span].take(ours), self.points, partners))
            if span.stop == len(rows) or sum(len(pairs.rows) for pairs in found) > room // 8:
                yield joined(found)
                found = []

    def _worth_sharing(self, is_left: Array, limits: Array) -> Array:
        """The pairs of tiles that one product should serve both ways: most rows of each are in reach of the other."""
        roots = np.add.reduceat(np.sqrt(limits), self.tiles.starts[:-1]) / self.tiles.sizes
        is_close = is_left & (self._planes.lengths - self._planes.reaches <= roots)
        return is_close & is_close.T

    def close_pairs(self, limit: float) -> Iterator[Pairs]:
        is_visited = np.triu(self._planes.gaps <= np.sqrt(limit))
        plan = [(*visit, False) for visit in visits(is_visited, self.tiles, self.tiles)]
        return self._sweep(self, self._planes, plan, np.full(len(self.points), limit), np.greater)

    def _sweep(
        self, source: Self, planes: Planes, plan: list[Visit], limits: Array, is_wanted: Callable | None = None
    ) -> Iterator[Pairs]:
        """The pairs (query, indexed row) within the query's limit, for each visit. `limits` are by position."""

        def survivors(visit: Visit, dtype: Any) -> tuple[Array, Array]:
            tile, chosen, is_shared = visit
            frame, span = Frame(self.tiles, tile, dtype), self.tiles.span(tile)
            placed = frame.place(source.tiles, chosen)
            pairs = len(placed.positions) * (span.stop - span.start)
            if not is_shared:
                placed = placed.where(frame.in_reach(placed, source.tiles, chosen, planes, limits[placed.positions]))
            theirs, ours = frame.survivors(placed, limits[placed.positions], limits[span] if is_shared else None)
            return survivors(visit, np.float64) if floods(len(ours), pairs, dtype) and not is_wanted else (theirs, ours)

        def work(visit: Visit) -> Pairs:
            tile, chosen, is_shared = visit
            theirs, ours = survivors(visit, frame_type(self.tiles, tile, planes.lengths[tile, chosen].max()))
            if is_wanted:
                kept = np.flatnonzero(is_wanted(theirs, ours))
                theirs, ours = theirs.take(kept), ours.take(kept)
            pairs = measure(source.points, source.tiles.rows.take(theirs), self.points, self.tiles.rows.take(ours))
            within = pairs.where(pairs.squared <= limits.take(theirs))
            if is_shared:
                return joined([within, pairs.mirrored().where(pairs.squared <= limits.take(ours))])
            return within

        with progress.task("Comparing tiles", len(plan)) as advance:
            for pairs in map_blocks(work, plan):
                advance(1)
                yield pairs

    def nearest_foreign(
        self, rows: Array, own: Membership, bound: Array, queries: tuple[Self, Membership] | None = None
    ) -> tuple[Array, Array]:
        source, theirs = queries or (self, own)
        planes = Planes.between(self.tiles, source.tiles) if queries else self._planes
        edges = ForeignEdges(source.points, theirs, self.points, own, bound)
        is_asked = np.zeros(len(source.points), bool)
        is_asked[rows] = True
        if len(rows):
            search_foreign(self.tiles, source.tiles.only(np.flatnonzero(is_asked[source.tiles.rows])), planes, edges)
        return edges.least(rows)


SEED = 100
SEEDBLOCK = 2**18
