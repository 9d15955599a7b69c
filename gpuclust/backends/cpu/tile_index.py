"""Searches in many dimensions: planes rule out tiles and rows, a matrix product filters pairs, and few are measured."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from gpuclust import progress
from gpuclust.backends.cpu.arrays import available_bytes
from gpuclust.backends.cpu.bottlenecks import cut_at_bottlenecks
from gpuclust.backends.cpu.floors import Floors
from gpuclust.backends.cpu.frames import Minima, TileFrame, floods, frame_type, pairs_at_once, true_cells, visits
from gpuclust.backends.cpu.pairs import (
    ForeignEdges,
    HostRadiusSearch,
    Pairs,
    at_least,
    joined,
    keep_nearest,
    measure,
    positions_of,
)
from gpuclust.backends.cpu.projection import Guide, choose_projection, may_pay
from gpuclust.backends.cpu.scan import Scan
from gpuclust.backends.cpu.threads import map_blocks, run_blocks, spans
from gpuclust.backends.cpu.tile_foreign import Balls, ForeignSearch, planes_may_part, tiles_by_component
from gpuclust.backends.cpu.tiles import Planes, Tiles
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors, Tiling

# A target tile, query tiles, and which pairs count: (query, target), that and its mirror, or each pair of rows once.
Visit = tuple[int, Array, Literal["one way", "both ways", "once"]]

_SEED_ROWS_PER_NEIGHBOR = 100
_SEED_ROWS = (600, 4000)
_SHARE_OF_NEAR_TILES = 0.06
_SEED_PAIRS = 2**20
_FEWEST_COLUMNS_FOR_MINIMA = 48  # with fewer, finding them costs a sweep more than the first search that they spare
_MOST_SCANNING_QUERIES = 256
_WIDEST_SCAN = 2**14  # float32 sums of more terms prove too little


class HostTileIndex(HostRadiusSearch):
    def __init__(
        self, points: Array, partition: Tiling, guide: Guide | None = None, floors: Floors | None = None
    ) -> None:
        """With a `guide` the tiles give lower bounds only, so the index can sweep but not seed."""
        self.points, self._partition, self._guide = points, partition, guide or Guide(points, 0.0)
        self._balls: dict[int, Balls] = {}
        self._for_foreign: HostTileIndex | None = None  # the same rows, on fewer dimensions or tiled anew
        self._may_retile = True
        self._floors = floors

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles.of(self._guide.points, self._partition, self._guide.blur)

    @cached_property
    def _scan(self) -> Scan:
        return Scan(self.points)

    @cached_property
    def _own_planes(self) -> Planes:
        return Planes.between(self.tiles, self.tiles)

    def _planes(self, source: "HostTileIndex") -> Planes:
        return self._own_planes if source is self else Planes.between(self.tiles, source.tiles)

    def lists_for_tree(self, k: int, may_stop_short: bool) -> Neighbors:
        if self.points.shape[1] >= _FEWEST_COLUMNS_FOR_MINIMA:
            self._floors = Floors(self.tiles)
        return self.nearest(k, may_stop_short=may_stop_short)

    def nearest(self, k: int, queries: Self | None = None, *, may_stop_short: bool = False) -> Neighbors:
        """Seed each list from the nearest tiles, then sweep the tiles that could still improve it."""
        if queries and (found := self._scanned(k, queries.points)):
            return found
        source: HostTileIndex = queries or self
        n, planes, room = len(source.points), self._planes(source), pairs_at_once()
        lists = Neighbors(np.empty((n, k)), np.empty((n, k), np.int32))
        is_left = np.ones(planes.gaps.shape, bool)

        def seed(tile: int) -> None:
            chosen = self._seed_tiles(planes, tile, source.tiles.radii[tile], k)
            is_left[chosen, tile] = False
            frame = TileFrame(source.tiles, tile, frame_type(source.tiles, tile, 0))
            for pairs in self._seed_pairs(source.points, frame, chosen, k + (queries is None), room):
                keep_nearest(lists, pairs if queries else pairs.where(pairs.rows != pairs.partners), first=True)

        run_blocks(seed, range(len(source.tiles.centres)))
        is_left &= planes.gaps <= np.sqrt(source.tiles.largest(lists.squared[source.tiles.rows, -1]))
        if may_pay(self.tiles, source.tiles, is_left):
            # Most neighbours lie in the nearer tiles. Once they are listed, a coarser filter serves for the rest.
            is_near = planes.lengths <= np.quantile(planes.lengths, _SHARE_OF_NEAR_TILES, axis=0)
            is_near = is_left & (is_near if queries else is_near | is_near.T)
            if may_stop_short:
                cut_at_bottlenecks(lists)
            self._improve(lists, source, planes, is_near)
            if may_stop_short:
                cut_at_bottlenecks(lists)
            is_left &= ~is_near
            target, source = self._narrowed(source, is_left, lists.squared[source.tiles.rows, -1])
            target._improve(lists, source, planes if target is self else target._planes(source), is_left)
            if target is source is not self:
                self._for_foreign = target
        else:
            self._improve(lists, source, planes, is_left)
        return lists

    def _improve(self, lists: Neighbors, source: "HostTileIndex", planes: Planes, is_left: Array) -> None:
        limits = lists.squared[source.tiles.rows, -1]
        is_left = is_left & (planes.gaps <= np.sqrt(source.tiles.largest(limits)))
        if not is_left.any():
            return
        is_shared = self._worth_sharing(is_left, limits) if source is self else np.zeros_like(is_left)
        plan: list[Visit] = [(*visit, "both ways") for visit in visits(np.triu(is_shared), self.tiles, self.tiles)]
        plan += [(*visit, "one way") for visit in visits(is_left & ~is_shared, self.tiles, source.tiles)]
        waiting, count, room = [], 0, min(lists.indices.size // 2, pairs_at_once())
        for pairs in self._sweep(source, planes, plan, limits):
            waiting.append(pairs)
            count += len(pairs.rows)
            if count > room:
                keep_nearest(lists, joined(waiting))
                limits[:] = lists.squared[source.tiles.rows, -1]  # visits under way may see the old or the new
                waiting, count = [], 0
        keep_nearest(lists, joined(waiting))

    def _narrowed(
        self, source: "HostTileIndex", is_visited: Array, limits: Array
    ) -> tuple["HostTileIndex", "HostTileIndex"]:
        """This index and `source`, on fewer dimensions if that makes these visits cheaper."""
        if not may_pay(self.tiles, source.tiles, is_visited):
            return self, source
        is_visited = is_visited & (self._planes(source).gaps <= np.sqrt(source.tiles.largest(limits)))
        if not may_pay(self.tiles, source.tiles, is_visited) or 4 * self.points.nbytes > available_bytes():
            return self, source
        if not (projection := choose_projection(self.tiles, source.tiles, is_visited, limits)):
            return self, source
        ours = projection.guide(self.points)
        if source is self:
            return (narrow := HostTileIndex(self.points, self._partition, ours, self._floors)), narrow
        theirs = projection.guide(source.points)
        ours = Guide(ours.points, max(ours.blur, theirs.blur))
        return HostTileIndex(self.points, self._partition, ours), HostTileIndex(
            source.points, source._partition, theirs
        )

    def _scanned(self, k: int, queries: Array) -> Neighbors | None:
        """Placing the rows in a frame costs as much as comparing them with some hundred queries."""
        if len(queries) > _MOST_SCANNING_QUERIES or self.points.shape[1] > _WIDEST_SCAN:
            return None
        return self._scan.nearest(k, queries)

    def _seed_tiles(self, planes: Planes, query_tile: int, radius: float, k: int) -> Array:
        """Tiles with more than k rows in all, and more tiles while tighter limits repay them."""
        # Tiles of sparse rows share a centre. A row's own must come first: only seeding leaves out the row itself.
        nearest = np.lexsort((np.arange(len(self.tiles.sizes)) != query_tile, planes.lengths[:, query_tile]))
        sizes = self.tiles.sizes[nearest]
        before = np.cumsum(sizes) - sizes
        enough = min(max(_SEED_ROWS_PER_NEIGHBOR * k, _SEED_ROWS[0]), _SEED_ROWS[1] + 4 * k)
        repays = (before + sizes // 2 < enough) & (planes.gaps[nearest, query_tile] < radius)
        return np.sort(nearest[(before <= k) | repays])

    def _seed_pairs(self, queries: Array, frame: TileFrame, chosen: Array, wanted: int, room: int) -> Iterator[Pairs]:
        """Pairs that hold the `wanted` nearest, among the `chosen` tiles, of each row in the frame's tile."""
        placed, rows = frame.place(self.tiles, chosen), frame.tiles.rows[frame.tiles.span(frame.tile)]
        count = len(placed.positions)
        depth = max(count // max(4 * wanted, 32), 1)
        groups = count // depth
        found = []
        for span in spans(len(rows), min(room, _SEED_PAIRS) // count):
            lower = placed.terms.T @ frame.own_terms[:, span]
            # Each group's minimum is a different row, so the wanted-th least of them bounds the wanted-th distance.
            minima = lower[: depth * groups].reshape(depth, groups, -1).min(axis=0).T.copy()
            minima.sort(axis=1)
            theirs, ours = true_cells(lower <= frame.upper_bounds(minima[:, wanted - 1], frame.own_terms[-1, span]))
            if floods(len(ours) - 2 * wanted * len(minima), lower.size, frame.dtype):
                yield from self._seed_pairs(
                    queries, TileFrame(frame.tiles, frame.tile, np.float64), chosen, wanted, room
                )
                return
            partners = self.tiles.rows.take(placed.positions.take(theirs))
            found.append(measure(queries, rows[span].take(ours), self.points, partners))
            if span.stop == len(rows) or sum(len(pairs.rows) for pairs in found) > room // 8:
                yield joined(found)
                found = []

    def _worth_sharing(self, is_left: Array, limits: Array) -> Array:
        """The pairs of tiles that one product should serve both ways: most rows of each are in reach of the other."""
        roots = np.add.reduceat(np.sqrt(limits), self.tiles.starts[:-1]) / self.tiles.sizes
        is_close = is_left & (self._own_planes.lengths - self._own_planes.reaches <= roots)
        is_close &= is_close.T
        np.fill_diagonal(is_close, False)
        return is_close

    def close_pairs(self, limit: float, queries: Self | None = None) -> Iterator[Pairs]:
        source: HostTileIndex = queries or self
        limits = np.full(len(source.points), limit)
        target, source = self._narrowed(source, np.ones((len(self.tiles.sizes), len(source.tiles.sizes)), bool), limits)
        planes = target._planes(source)
        is_visited = planes.gaps <= np.sqrt(limit)
        found = visits(is_visited if queries else np.triu(is_visited), target.tiles, source.tiles)
        plan: list[Visit] = [(*visit, "one way" if queries else "once") for visit in found]
        return target._sweep(source, planes, plan, limits)

    def _sweep(self, source: "HostTileIndex", planes: Planes, plan: list[Visit], limits: Array) -> Iterator[Pairs]:
        """For each visit, the pairs (query, indexed row) within the query's limit. `limits` are by position."""
        floors = self._floors if source is self else None

        def survivors(visit: Visit, dtype: Any) -> tuple[Array, Array] | None:
            """None if the filter floods. To call itself would make a cycle that keeps the index in memory."""
            tile, chosen, ways = visit
            frame, own, is_shared = TileFrame(self.tiles, tile, dtype), self.tiles.span(tile), ways == "both ways"
            placed = frame.place(source.tiles, chosen)
            pairs, width = len(placed.positions) * frame.own_terms.shape[1], frame.own_terms.shape[1]
            if not is_shared:
                placed = placed.where(
                    frame.in_reach(placed, source.tiles, chosen, planes, limits.take(placed.positions))
                )
            runs = source.tiles.sizes[chosen].tolist() if is_shared else [len(placed.positions)]
            minima = Minima(runs, width, dtype) if floors else None
            theirs, ours = frame.survivors(
                placed, limits.take(placed.positions), limits[own] if is_shared else None, minima
            )
            if floors and minima:
                floors.note(tile, placed.positions, minima.of_placed)
                if is_shared:
                    floors.note(chosen, own, minima.of_own)
            return None if floods(len(ours), pairs, dtype) else (theirs, ours)

        def work(visit: Visit) -> Pairs:
            tile, chosen, ways = visit
            dtype = frame_type(self.tiles, tile, planes.lengths[tile, chosen].max())
            while (found := survivors(visit, dtype)) is None:
                dtype = np.float64  # which never floods
            theirs, ours = found
            if ways == "once" and chosen[0] == tile:
                kept = np.flatnonzero(theirs > ours)
                theirs, ours = theirs.take(kept), ours.take(kept)
            rows, partners = source.tiles.rows.take(theirs), self.tiles.rows.take(ours)
            if self.tiles.blur:  # most that pass a projection are too far
                limit = np.maximum(limits.take(theirs), limits.take(ours) if ways == "both ways" else 0)
                kept = np.flatnonzero(at_least(source.points, rows, self.points, partners) <= limit)
                theirs, ours, rows, partners = (values.take(kept) for values in (theirs, ours, rows, partners))
            pairs = measure(source.points, rows, self.points, partners)
            within = pairs.where(pairs.squared <= limits.take(theirs))
            if ways == "both ways":
                return joined([within, pairs.mirrored().where(pairs.squared <= limits.take(ours))])
            return within

        with progress.task("Comparing tiles", len(plan)) as advance:
            for pairs in map_blocks(work, plan):
                advance(1)
                yield pairs

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        # Only the first large search may retile: later components sprawl, and make worse tiles than 2-means did.
        if self._may_retile and 4 * len(rows) > len(self.points):
            self._may_retile = False
            partition = tiles_by_component(self.tiles, membership.component)
            if partition:
                retiled = HostTileIndex(self.points, partition, (self._for_foreign or self)._guide)
                # Otherwise the floors must do the work, and they are sharpest at full width.
                self._for_foreign = retiled if planes_may_part(retiled.tiles, retiled._own_planes) else None
        edges = ForeignEdges(self.points, membership, bound)
        while len(rows):
            target = self._for_foreign or self
            floors = target._floors = target._floors or Floors(target.tiles)
            floors.hold_for(membership)
            asking = positions_of(rows, target.tiles.rows)
            if ForeignSearch(target.tiles, asking, target._planes(target), edges, target._balls, floors).run():
                break
            self._for_foreign = (
                None if target._partition is self._partition else HostTileIndex(self.points, target._partition)
            )
        return edges.least(rows)
