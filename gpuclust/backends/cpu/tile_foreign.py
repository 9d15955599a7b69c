"""The search, among tiles, for each component's lightest edge to another."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.frames import BLOCK_PAIRS, Frame, Placed, floods, frame_type, true_cells, visits
from gpuclust.backends.cpu.pairs import LARGEST, ForeignEdges
from gpuclust.backends.cpu.threads import run_blocks, spans
from gpuclust.backends.cpu.tiles import Planes, Tiles
from gpuclust.backends.protocol import Array

_MIXED = -1


def search_foreign(targets: Tiles, queries: Tiles, planes: Planes, edges: ForeignEdges) -> None:
    """Offer `edges` every edge from `queries` to `targets` that may be the lightest of its component."""
    search = _Search(targets, queries, planes, edges)
    ours, theirs = _sole_components(targets, search.ours), _sole_components(queries, search.theirs)
    is_left = (queries.sizes > 0) & ((ours[:, None] != theirs) | (theirs == _MIXED))
    if (is_first := search.first_visits(ours)).any():
        run_blocks(search.visit, visits(is_first, targets, queries))
    reach = np.sqrt(queries.largest(edges.bound.take(search.theirs)).clip(0))
    run_blocks(search.visit, visits(is_left & ~is_first & (planes.gaps <= reach), targets, queries))


def _sole_components(tiles: Tiles, components: Array) -> Array:
    highest = tiles.largest(components)
    return np.where(highest == -tiles.largest(-components), highest, _MIXED)


class _Search:
    def __init__(self, targets: Tiles, queries: Tiles, planes: Planes, edges: ForeignEdges) -> None:
        self.targets, self.queries, self.planes, self.edges = targets, queries, planes, edges
        self.ours, self.theirs = edges.own.component.take(targets.rows), edges.theirs.component.take(queries.rows)

    def first_visits(self, sole_components: Array) -> Array:
        """For each component with no bound yet, the pair of tiles most likely to give it a tight one."""
        gaps = self.planes.gaps
        is_first = np.zeros(gaps.shape, bool)
        positions = np.flatnonzero(self.edges.bound.take(self.theirs) == LARGEST)
        if positions.size:
            component = self.theirs.take(positions)
            tile = np.repeat(np.arange(gaps.shape[1]), self.queries.sizes).take(positions)
            nearest = gaps.argmin(axis=0)
            nearest_unlike = np.where(sole_components[:, None] == sole_components[nearest], np.inf, gaps).argmin(axis=0)
            target = np.where(sole_components[nearest][tile] == component, nearest_unlike[tile], nearest[tile])
            gap, least = gaps[target, tile], np.full(len(self.edges.bound), np.inf)
            np.minimum.at(least, component, gap)
            best = np.flatnonzero(gap == least.take(component))
            is_first[target[best], tile[best]] = True
        return is_first

    def visit(self, visit: tuple[int, Array], dtype: Any = None) -> None:
        tile, chosen = visit
        bound, span = self.edges.bound, self.targets.span(tile)
        frame = Frame(
            self.targets, tile, dtype or frame_type(self.targets, tile, self.planes.lengths[tile, chosen].max())
        )
        placed = frame.place(self.queries, chosen)
        theirs, ours = self.theirs.take(placed.positions), self.ours[span]
        limits = bound.take(theirs)
        is_near = frame.in_reach(placed, self.queries, chosen, self.planes, limits)
        if self.edges.theirs.core is not None:
            is_near &= self.edges.theirs.core.take(self.queries.rows.take(placed.positions)) <= limits
        if not is_near.any():
            return
        # Most of a tile usually lies in one component. Its queries skip those rows, and no other query masks them.
        common = np.sort(ours[:: len(ours) // 16 + 1])
        common = common[len(common) // 2]
        others, rest = np.flatnonzero(ours != common), np.flatnonzero(ours == common)
        own_terms = frame.own_terms()
        for is_asked, columns in ((theirs == common, others), (theirs != common, np.concatenate([others, rest]))):
            if columns.size and (is_asked := is_asked & is_near).any():
                terms = own_terms.take(columns, axis=1)
                if not self._compare(frame, placed.where(is_asked), terms, columns + span.start, len(others)):
                    return self.visit(visit, np.float64)

    def _compare(self, frame: Frame, placed: Placed, own_terms: Array, positions: Array, masked: int) -> bool:
        """Only the first `masked` targets may share a query's component. False if the filter floods."""
        edges, width = self.edges, len(positions)
        rows, partners = self.queries.rows.take(placed.positions), self.targets.rows.take(positions)
        theirs, ours = self.theirs.take(placed.positions), self.ours.take(positions[:masked])
        cores = None if edges.own.core is None else edges.own.core.take(partners).astype(frame.dtype)
        for span in spans(len(rows), 2 * BLOCK_PAIRS // width):
            lower = placed.terms[:, span].T @ own_terms
            if cores is not None:
                np.maximum(lower, cores, out=lower)
            if masked:
                np.copyto(lower[:, :masked], np.inf, where=theirs[span, None] == ours)
            nearest = lower.argmin(axis=1)
            least = lower[np.arange(len(lower)), nearest]
            hopeful = np.flatnonzero(least <= frame.raised(edges.bound.take(theirs[span])))
            if hopeful.size:
                edges.tighten(rows[span].take(hopeful), partners.take(nearest.take(hopeful)))
                limits = frame.raised(edges.bound.take(theirs[span].take(hopeful)))
                asked, found = true_cells(lower.take(hopeful, axis=0) <= limits[:, None])
                if floods(len(found) - 2 * len(lower), lower.size, frame.dtype):
                    return False
                edges.offer(rows[span].take(hopeful.take(asked)), partners.take(found))
        return True
