"""The search, among tiles, for each component's lightest edge to another."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends.cpu.floors import Floors
from gpuclust.backends.cpu.frames import (
    BLOCK_PAIRS,
    Placed,
    TileFrame,
    floods,
    frame_type,
    least_of_each_row,
    true_cells,
    visits,
)
from gpuclust.backends.cpu.pairs import LARGEST, ForeignEdges, radix_order
from gpuclust.backends.cpu.threads import run_blocks, spans
from gpuclust.backends.cpu.tiles import SHORTEST, Planes, Tiles
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Tiling

_MIXED = -1
_LEAST_ROWS_PER_BALL = 4
_LEAST_ROWS_PER_TILE = 48
_MOST_NEW_TILES = 1000
_FIRST_CREDIT, _COST_OF_A_SURVIVOR = 500, 150


def tiles_by_component(tiles: Tiles, component: Array) -> Tiling | None:
    """Tiles that keep sizeable components apart, so that planes can separate them. None if `tiles` mostly do."""
    n, count = len(component), len(tiles.centres)
    component = component.take(tiles.rows)
    sizes = np.bincount(component).take(component)
    is_sizeable = sizes >= max(_LEAST_ROWS_PER_TILE, n // _MOST_NEW_TILES)
    highest, lowest = (tiles.largest(np.where(is_sizeable, names, -1)) for names in (component, n - component))
    if count < 4 or 8 * tiles.sizes[(highest >= 0) & (highest != n - lowest)].sum() < n:
        return None
    # A component that fits in a tile gets one; a larger one is cut where the old tiles were.
    old_tile = np.where(is_sizeable & (sizes <= tiles.sizes.max()), count, np.repeat(np.arange(count), tiles.sizes))
    component = np.where(is_sizeable, component + 1, 0)
    order = radix_order(component)
    starts = np.flatnonzero(np.diff(component.take(order), prepend=-1) | np.diff(old_tile.take(order), prepend=0))
    return Tiling(tiles.rows.take(order), np.append(starts, n)) if len(starts) <= count + _MOST_NEW_TILES else None


def planes_may_part(tiles: Tiles, planes: Planes) -> bool:
    """Whether most pairs of rows lie across a gap nearly as wide as a likely edge to the nearest other tile."""
    spreads = tiles.typical_radii**2
    edges = planes.lengths**2 + spreads + spreads[:, None]
    np.fill_diagonal(edges, np.inf)
    is_parted = planes.gaps > 0.7 * np.sqrt(edges.min(axis=0))
    return bool(2 * tiles.sizes @ is_parted @ tiles.sizes > len(tiles.rows) ** 2)


@dataclass(frozen=True)
class Balls:
    """A ball round each component's rows in one tile, as they were at some search.

    Planes say little of a tile that holds several far-apart clumps, and a clump stays one as components merge.
    """

    order: Array  # ball b holds the tile's rows order[starts[b]:starts[b + 1]]
    starts: Array
    centres: Array  # (d, balls), of the points' type
    radii: Array

    @staticmethod
    def of(columns: Array, components: Array) -> "Balls | None":
        """None where the tile is one component, or too many."""
        order = radix_order(components)
        starts = np.flatnonzero(np.diff(components.take(order), prepend=-1))
        if not 1 < len(starts) <= len(order) // _LEAST_ROWS_PER_BALL:
            return None
        grouped, sizes = columns.take(order, axis=1).astype(np.float64), np.diff(starts, append=len(order))
        centres = (np.add.reduceat(grouped, starts, axis=1) / sizes).astype(columns.dtype)
        grouped -= np.repeat(centres, sizes, axis=1)
        radii = np.sqrt(np.maximum.reduceat(np.einsum("ij,ij->j", grouped, grouped), starts)) + SHORTEST
        return Balls(order, starts, centres, radii)


def _sole_components(components: Array, starts: Array) -> Array:
    """The one component of each run of rows, or _MIXED."""
    highest = np.maximum.reduceat(components, starts)
    return np.where(highest == np.minimum.reduceat(components, starts), highest, _MIXED)


class ForeignSearch:
    """Offers `edges` every edge to `targets` that may be the lightest of its component."""

    def __init__(
        self,
        targets: Tiles,
        asking: Array,
        planes: Planes,
        edges: ForeignEdges,
        balls: dict[int, Balls],
        floors: Floors,
    ) -> None:
        """`asking` are ascending positions. `balls`, by tile, and `floors` outlive the search, which adds to them."""
        self.targets, self.planes, self.edges, self.balls, self.floors = targets, planes, edges, balls, floors
        self.asking, self.queries = asking, (queries := targets.only(asking))
        self.ours, self.theirs = edges.component.take(targets.rows), edges.component.take(queries.rows)
        self.credit = _FIRST_CREDIT * len(targets.rows)  # in pairs filtered, less what the survivors cost
        self.gave_up = False
        self.our_tiles = _sole_components(self.ours, targets.starts[:-1])
        self.their_tiles = np.full(len(queries.centres), _MIXED)
        self.their_tiles[queries.sizes > 0] = _sole_components(self.theirs, queries.starts[:-1][queries.sizes > 0])

    def run(self) -> bool:
        """False if it gave up, because the tiles are a projection's and let too many pairs pass."""
        is_foreign = (self.our_tiles[:, None] != self.their_tiles) | (self.their_tiles == _MIXED)
        is_first = self._first_visits()
        self._visit_all(is_first)
        self._visit_all(is_foreign & ~is_first & (self.queries.sizes > 0))
        return not self.gave_up

    def _first_visits(self) -> Array:
        """For each component with no bound yet, the pair of tiles most likely to give it a tight one."""
        gaps, sole = self.planes.gaps, self.our_tiles
        is_first = np.zeros(gaps.shape, bool)
        positions = np.flatnonzero(self.edges.bound.take(self.theirs) == LARGEST)
        if positions.size:
            component = self.theirs.take(positions)
            tile = np.repeat(np.arange(gaps.shape[1]), self.queries.sizes).take(positions)
            nearest = gaps.argmin(axis=0)
            nearest_unlike = np.where(sole[:, None] == sole[nearest], np.inf, gaps).argmin(axis=0)
            target = np.where(sole[nearest][tile] == component, nearest_unlike[tile], nearest[tile])
            gap, least = gaps[target, tile], np.full(len(self.edges.bound), np.inf)
            np.minimum.at(least, component, gap)
            best = np.flatnonzero(gap == least.take(component))
            is_first[target[best], tile[best]] = True
        return is_first

    def _visit_all(self, is_visited: Array) -> None:
        bound, gaps = self.edges.bound, self.planes.gaps
        reach = np.sqrt(self.queries.largest(bound.take(self.theirs)).clip(0))

        def work(visit: tuple[int, Array]) -> None:
            tile, chosen = visit
            sole = self.their_tiles[chosen]
            chosen = chosen[(sole == _MIXED) | (gaps[tile, chosen] <= np.sqrt(bound[sole]))]  # bounds fell meanwhile
            if chosen.size and not self.gave_up:
                dtype = frame_type(self.targets, tile, self.planes.lengths[tile, chosen].max())
                if not self._visit(TileFrame(self.targets, tile, dtype), chosen):
                    self._visit(TileFrame(self.targets, tile, np.float64), chosen)

        plan = visits(is_visited & (gaps <= reach), self.targets, self.queries)
        run_blocks(work, sorted(plan, key=lambda visit: gaps[visit].min()))

    def _visit(self, frame: TileFrame, chosen: Array) -> bool:
        """False if the filter floods."""
        slots = self.queries.positions(chosen)
        limits = self.edges.bound.take(self.theirs.take(slots))
        is_allowed = self.floors.allow(frame.tile, self.asking.take(slots), limits)
        if self.edges.core is not None:
            is_allowed &= self.edges.core.take(self.queries.rows.take(slots)) <= limits
        if not is_allowed.any():
            return True
        slots = slots[is_allowed]
        queries = self.queries.only(slots)
        placed = frame.place(queries, chosen)
        theirs, ours = self.theirs.take(slots), self.ours[self.targets.span(frame.tile)]
        is_near = frame.in_reach(placed, queries, chosen, self.planes, limits[is_allowed])
        placed = Placed(slots, placed.terms)
        is_near = self._reach_balls(frame, placed, is_near, theirs, ours)
        if not is_near.any():
            return True
        # Most of a tile usually lies in one component. Its queries skip those rows, and no other query masks them.
        sample = np.sort(ours[:: len(ours) // 16 + 1])
        common = sample[len(sample) // 2]
        others, rest = np.flatnonzero(ours != common), np.flatnonzero(ours == common)
        groups = (is_near & (theirs == common), others), (is_near & (theirs != common), np.append(others, rest))
        return all(
            self._compare(frame, placed.where(is_asked), columns, len(others))
            for is_asked, columns in groups
            if columns.size and is_asked.any()
        )

    def _reach_balls(self, frame: TileFrame, placed: Placed, is_near: Array, theirs: Array, ours: Array) -> Array:
        """Which of the near rows may reach another component's ball."""
        tile, limits = frame.tile, self.edges.bound.take(theirs)
        # Making and testing balls costs about as much as comparing a hundred rows with the tile.
        if self.our_tiles[tile] != _MIXED or np.count_nonzero(is_near) < 100 + len(is_near) // 16:
            return is_near
        if balls := self.balls.get(tile) or Balls.of(self.targets.columns[:, self.targets.span(tile)], ours):
            self.balls[tile] = balls
            is_reached = frame.reaches_balls(placed, limits, balls.centres, balls.radii)
            is_reached &= _sole_components(ours.take(balls.order), balls.starts)[:, None] != theirs
            is_near &= is_reached.any(axis=0)
        return is_near

    def _compare(self, frame: TileFrame, placed: Placed, columns: Array, masked: int) -> bool:
        """Only the first `masked` of the tile's `columns` may share a query's component. False if the filter floods."""
        edges, own_terms = self.edges, frame.own_terms.take(columns, axis=1)
        rows = self.queries.rows.take(placed.positions)
        partners = self.targets.rows[self.targets.span(frame.tile)].take(columns)
        theirs, ours = edges.component.take(rows), edges.component.take(partners[:masked])
        cores = None if edges.core is None else edges.core.take(partners).astype(frame.dtype)
        for span in spans(len(rows), BLOCK_PAIRS // len(columns)):
            lower = placed.terms[:, span].T @ own_terms
            if cores is not None:
                np.maximum(lower, cores, out=lower)
            if masked:
                np.copyto(lower[:, :masked], np.inf, where=theirs[span, None] == ours)
            nearest, least = least_of_each_row(lower)
            floors = least * np.float64(1 - frame.slack) - frame.floor  # a core distance may have been rounded up
            self.floors.note(frame.tile, self.asking.take(placed.positions[span]), floors)
            hopeful = np.flatnonzero(least <= frame.raised(edges.bound.take(theirs[span])))
            if hopeful.size:
                edges.tighten(rows[span].take(hopeful), partners.take(nearest.take(hopeful)))
                limits = frame.raised(edges.bound.take(theirs[span]))
                hopeful = np.flatnonzero(least <= limits)
                asked, found = true_cells(lower.take(hopeful, axis=0) <= limits[hopeful, None])
                if self.targets.blur:
                    self.credit += lower.size - _COST_OF_A_SURVIVOR * len(found)
                    if self.credit < 0:
                        self.gave_up = True
                        break
                if floods(len(found) - 2 * len(lower), lower.size, frame.dtype):
                    return False
                edges.offer(rows[span].take(hopeful.take(asked)), partners.take(found))
        return True
