"""Searches in few dimensions that walk two hierarchies of bounding boxes at once, many pairs of nodes at a time.

Rows stand in the order of a k-d tree's leaves. Level 0 has a node for each, and a higher node joins a run of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuclust.backends.cpu.pairs import ForeignEdges
from gpuclust.backends.cpu.threads import run_blocks, spans, thread_count
from gpuclust.backends.protocol import Array

_PAIRS_AT_ONCE = 2**13
_ROWS_WORTH_A_THREAD = 4000

# Given a level and pairs of nodes of the level above it, the pairs of their children that are worth keeping.
Step = Callable[[int, Array, Array], tuple[Array, Array]]


class Runs:
    """Node i has the one to three children firsts[i]:firsts[i] + counts[i] among `below` nodes."""

    def __init__(self, firsts: Array, below: int) -> None:
        self.firsts, self.counts = firsts, np.append(firsts[1:], below) - firsts
        self._others = firsts + (self.counts >> 1), firsts + self.counts - 1

    def join(self, values: Array, combine: np.ufunc) -> Array:
        """Combine the children's values, which lie along the last axis."""
        joined = values.take(self.firsts, axis=-1)
        for children in self._others:
            combine(joined, values.take(children, axis=-1), out=joined)
        return joined

    def children(self, nodes: Array, partners: Array) -> tuple[Array, Array]:
        """Each child of each node, beside that node's partner."""
        firsts, counts = self.firsts.take(nodes), self.counts.take(nodes)
        seconds, thirds = (counts > 1).nonzero()[0], (counts > 2).nonzero()[0]
        return (
            np.concatenate([firsts, firsts.take(seconds) + 1, firsts.take(thirds) + 2]),
            np.concatenate([partners, partners.take(seconds), partners.take(thirds)]),
        )


@dataclass(frozen=True)
class BoxLevel:
    lows: Array  # (d, nodes) float64
    highs: Array
    runs: Runs  # of the level below; empty at level 0

    @staticmethod
    def of_rows(points: Array) -> "BoxLevel":
        columns = np.ascontiguousarray(points.T, np.float64)
        return BoxLevel(columns, columns, Runs(np.empty(0, np.intp), 0))

    def above(self, firsts: Array) -> "BoxLevel":
        runs = Runs(firsts, self.lows.shape[1])
        return BoxLevel(runs.join(self.lows, np.minimum), runs.join(self.highs, np.maximum), runs)

    @cached_property
    def parent_of_child(self) -> Array:
        return np.repeat(np.arange(len(self.runs.firsts), dtype=np.int32), self.runs.counts)

    def gaps(self, nodes: Array, others: "BoxLevel", other_nodes: Array) -> Array:
        """At most the distance between rows of each pair of nodes.

        Rounding is monotone, so no side exceeds the rows' own difference. The rest allows for the order of the sum.
        """
        sides = others.lows.take(other_nodes, axis=1)
        sides -= self.highs.take(nodes, axis=1)
        np.maximum(sides, self.lows.take(nodes, axis=1) - others.highs.take(other_nodes, axis=1), out=sides)
        np.maximum(sides, 0, out=sides)
        return np.einsum("ij,ij->j", sides, sides) * (1 - len(sides) * 2.0**-50) - 2.0**-1000


def hierarchy(points: Array) -> list[BoxLevel]:
    """From a box for each row up to one for all, in at least two levels.

    Of every two boundaries between nodes, the next level keeps the one across which the order jumps farther.
    Boxes then follow the tree's cells, and the gaps between clusters.
    """
    levels = [BoxLevel.of_rows(points)]
    steps = np.diff(levels[0].lows, axis=1)
    jumps = np.append(np.inf, np.einsum("ij,ij->j", steps, steps))
    while len(jumps) > 1 or len(levels) < 2:
        firsts = np.arange(0, len(jumps), 2)
        firsts[: len(jumps) // 2] += jumps[1::2] > jumps[:-1:2]
        levels.append(levels[-1].above(firsts))
        jumps = jumps.take(firsts)
    return levels


def descend(step: Step, level: int, nodes: Array, others: Array, until: int = 0) -> Iterator[tuple[Array, Array]]:
    """Batches of the pairs of level `until` that lie under these pairs of `level`, and that every step keeps."""
    for span in spans(len(nodes), _PAIRS_AT_ONCE):
        if level == until:
            yield nodes[span], others[span]
        else:
            yield from descend(step, level - 1, *step(level - 1, nodes[span], others[span]), until)


def close_children(levels: list[BoxLevel], limit: float, queries: BoxLevel | None = None) -> Step:
    """Keeps pairs of nodes, the lower first, that may hold two rows within `limit`; or pairs (query, node)."""

    def step(level: int, nodes: Array, others: Array) -> tuple[Array, Array]:
        boxes, runs = levels[level], levels[level + 1].runs
        if queries:
            others, nodes = runs.children(others, nodes)
            is_kept = queries.gaps(nodes, boxes, others) <= limit
        else:
            others, nodes = runs.children(*runs.children(nodes, others)[::-1])
            is_kept = (nodes <= others) & (boxes.gaps(nodes, boxes, others) <= limit) if level else nodes < others
        kept = is_kept.nonzero()[0]
        return nodes.take(kept), others.take(kept)

    return step


@dataclass(frozen=True)
class _Askers:
    """A level of query nodes. Each holds the asking rows of one component under one node of their own hierarchy."""

    boxes: BoxLevel
    rows: Array  # any row of each
    components: Array


def _askers(levels: list[BoxLevel], rows: Array, positions: Array, edges: ForeignEdges) -> list[_Askers]:
    askers = [_Askers(BoxLevel.of_rows(edges.points.take(rows, axis=0)), rows, edges.component.take(rows))]
    for level in levels[1:]:
        below, positions = askers[-1], level.parent_of_child.take(positions)
        is_first = np.ones(len(positions), bool)
        is_first[1:] = (positions[1:] != positions[:-1]) | (below.components[1:] != below.components[:-1])
        firsts = is_first.nonzero()[0]
        positions = positions.take(firsts)
        askers.append(_Askers(below.boxes.above(firsts), below.rows.take(firsts), below.components.take(firsts)))
    return askers


def _upwards(levels: list[BoxLevel], values: Array, combine: np.ufunc) -> list[Array]:
    """`values` of the rows, combined for the nodes of every level."""
    combined = [values]
    for level in levels[1:]:
        combined.append(level.runs.join(combined[-1], combine))
    return combined


def search_foreign(levels: list[BoxLevel], order: Array, rows: Array, positions: Array, edges: ForeignEdges) -> None:
    """Offer `edges` every edge from `rows` that may be the lightest of its component.

    `rows` ascend by component, then by `positions` in `order`. Each pair of nodes that is kept
    holds a true edge that is easy to name, so bounds tighten as fast as the boxes shrink.
    """
    askers = _askers(levels, rows, positions, edges)
    # A node's least and greatest (component, row): one of the two is foreign if any row is.
    keys = edges.component.take(order).astype(np.int64) << 32 | order
    least, greatest = _upwards(levels, keys, np.minimum), _upwards(levels, keys, np.maximum)
    our_cores = their_cores = []
    if edges.core is not None:
        our_cores = _upwards(levels, edges.core.take(order), np.minimum)
        their_cores = _upwards([asking.boxes for asking in askers], edges.core.take(rows), np.minimum)

    def step(level: int, nodes: Array, others: Array) -> tuple[Array, Array]:
        asking = askers[level]
        others, nodes = levels[level + 1].runs.children(*askers[level + 1].boxes.runs.children(nodes, others)[::-1])
        component, lower = asking.components.take(nodes), asking.boxes.gaps(nodes, levels[level], others)
        if our_cores:
            lower = np.maximum(lower, np.maximum(their_cores[level].take(nodes), our_cores[level].take(others)))
        near = (lower <= edges.bound.take(component)).nonzero()[0]
        component, key = component.take(near), least[level].take(others.take(near))
        key = np.where(key >> 32 != component, key, greatest[level].take(others.take(near)))
        foreign = (key >> 32 != component).nonzero()[0]
        kept = near.take(foreign)
        if level == 0:
            edges.offer(asking.rows.take(nodes.take(kept)), key.take(foreign).astype(np.int32))
        elif level % 2 == 0:  # at every level, measuring would cost more than it prunes
            edges.tighten(asking.rows.take(nodes.take(kept)), key.take(foreign).astype(np.int32))
            kept = kept[lower.take(kept) <= edges.bound.take(component.take(foreign))]
        return nodes.take(kept), others.take(kept)

    def search(roots: Array) -> None:
        for _ in descend(step, len(levels) - 1, roots, np.zeros_like(roots)):
            pass

    roots = np.arange(len(askers[-1].rows))
    run_blocks(search, np.array_split(roots, min(thread_count(), len(rows) // _ROWS_WORTH_A_THREAD + 1)))
