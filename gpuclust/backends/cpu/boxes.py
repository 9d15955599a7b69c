"""Searches in few dimensions that walk two hierarchies of bounding boxes at once, a whole level of pairs at a time.

Rows stand in the order of a k-d tree's leaves, and node i of level l covers positions i 2**l to (i + 1) 2**l.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gpuclust.backends.cpu.pairs import ForeignEdges
from gpuclust.backends.cpu.threads import run_blocks, spans, thread_count
from gpuclust.backends.protocol import Array

_PAIRS_AT_ONCE = 2**14

Step = Callable[[int, Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Boxes:
    lows: Array  # (d, nodes) float64
    highs: Array

    def joined(self, firsts: Array, lasts: Array) -> "Boxes":
        return Boxes(
            np.minimum(self.lows.take(firsts, axis=1), self.lows.take(lasts, axis=1)),
            np.maximum(self.highs.take(firsts, axis=1), self.highs.take(lasts, axis=1)),
        )

    def gaps(self, nodes: Array, others: "Boxes", other_nodes: Array) -> Array:
        """At most the distance between rows of each pair of nodes.

        Rounding is monotone, so no side exceeds the rows' own difference. The factor allows for the order of the sum.
        """
        sides = others.lows.take(other_nodes, axis=1)
        sides -= self.highs.take(nodes, axis=1)
        np.maximum(sides, self.lows.take(nodes, axis=1) - others.highs.take(other_nodes, axis=1), out=sides)
        np.maximum(sides, 0, out=sides)
        return np.einsum("ij,ij->j", sides, sides) * (1 - len(sides) * 2.0**-50) - 2.0**-1000


def _halved(values: Array, combine: np.ufunc) -> Array:
    """Combine neighbours along the last axis; an odd one out stands alone."""
    halved = values[..., ::2].copy()
    paired = halved[..., : values.shape[-1] // 2]
    combine(paired, values[..., 1::2], out=paired)
    return halved


def _levels(values: Array, combine: np.ufunc, count: int) -> list[Array]:
    levels = [values]
    while len(levels) < count:
        levels.append(_halved(levels[-1], combine))
    return levels


def hierarchy(points: Array) -> list[Boxes]:
    """From a box for each row up to one for all."""
    columns, count = np.ascontiguousarray(points.T), (len(points) - 1).bit_length() + 1
    return list(map(Boxes, _levels(columns, np.minimum, count), _levels(columns, np.maximum, count)))


def descend(step: Step, level: int, nodes: Array, others: Array, until: int = 0) -> Iterator[tuple[Array, Array]]:
    """Pairs of level `until`. step(l, ...) turns pairs of level l + 1 into those of their children worth keeping."""
    for span in spans(len(nodes), _PAIRS_AT_ONCE):
        if level == until:
            yield nodes[span], others[span]
        else:
            yield from descend(step, level - 1, *step(level - 1, nodes[span], others[span]), until)


def close_children(levels: list[Boxes], limit: float) -> Step:
    """Keeps pairs of nodes, the lower first, that may hold two rows within `limit`."""

    def step(level: int, nodes: Array, others: Array) -> tuple[Array, Array]:
        boxes = levels[level]
        nodes = (2 * nodes + np.array([[0], [0], [1], [1]])).ravel()
        others = (2 * others + np.array([[0], [1], [0], [1]])).ravel()
        is_kept = (nodes <= others if level else nodes < others) & (others < boxes.lows.shape[1])
        if level:
            last = boxes.lows.shape[1] - 1
            is_kept &= boxes.gaps(np.minimum(nodes, last), boxes, np.minimum(others, last)) <= limit
        kept = np.flatnonzero(is_kept)
        return nodes.take(kept), others.take(kept)

    return step


@dataclass(frozen=True)
class _Askers:
    """A level of query nodes. Each holds the asking rows of one component under one node of their own tree."""

    boxes: Boxes
    rows: Array  # any row of each
    components: Array
    cores: Array | None  # the least
    firsts: Array  # its children in the level below: one, or two in a row
    lasts: Array


def _askers(rows: Array, positions: Array, edges: ForeignEdges, count: int) -> list[_Askers]:
    """`rows` ascend by (component, position in their tree)."""
    columns = np.ascontiguousarray(edges.queries.take(rows, axis=0).T, np.float64)
    cores = None if edges.theirs.core is None else edges.theirs.core.take(rows)
    levels = [_Askers(Boxes(columns, columns), rows, edges.theirs.component.take(rows), cores, None, None)]
    while len(levels) < count:
        below, positions = levels[-1], positions >> 1
        is_new = (positions[1:] != positions[:-1]) | (below.components[1:] != below.components[:-1])
        firsts = np.flatnonzero(np.append(True, is_new))
        lasts = np.append(firsts[1:], len(positions)) - 1
        positions = positions.take(firsts)
        cores = None if below.cores is None else np.minimum(below.cores.take(firsts), below.cores.take(lasts))
        boxes = below.boxes.joined(firsts, lasts)
        levels.append(_Askers(boxes, below.rows.take(firsts), below.components.take(firsts), cores, firsts, lasts))
    return levels


def search_foreign(levels: list[Boxes], order: Array, rows: Array, positions: Array, edges: ForeignEdges) -> None:
    """Offer `edges` every edge from `rows` that may be the lightest of its component.

    Each pair of nodes that is kept yields one true edge, so bounds tighten as fast as the boxes shrink.
    """
    count = max(len(levels), int(positions.max()).bit_length() + 1, 2)
    levels = levels + levels[-1:] * (count - len(levels))
    askers = _askers(rows, positions, edges, count)
    # A node's rows with the least and the greatest (component, row): one of them is foreign if any row is.
    keys = edges.own.component.take(order).astype(np.int64) << 32 | order
    least, greatest = _levels(keys, np.minimum, count), _levels(keys, np.maximum, count)
    cores = None if edges.own.core is None else _levels(edges.own.core.take(order), np.minimum, count)

    def step(level: int, nodes: Array, others: Array) -> tuple[Array, Array]:
        above, asking = askers[level + 1], askers[level]
        firsts, lasts = above.firsts.take(nodes), above.lasts.take(nodes)
        forks = np.flatnonzero(firsts != lasts)
        nodes, others = np.append(firsts, lasts.take(forks)), 2 * np.append(others, others.take(forks))
        forks = np.flatnonzero(others + 1 < len(least[level]))
        nodes, others = np.append(nodes, nodes.take(forks)), np.append(others, others.take(forks) + 1)
        component, key = asking.components.take(nodes), least[level].take(others)
        key = np.where(key >> 32 != component, key, greatest[level].take(others))
        lower = asking.boxes.gaps(nodes, levels[level], others)
        if cores is not None and asking.cores is not None:
            lower = np.maximum(lower, np.maximum(asking.cores.take(nodes), cores[level].take(others)))
        kept = np.flatnonzero((key >> 32 != component) & (lower <= edges.bound.take(component)))
        (edges.tighten if level else edges.offer)(asking.rows.take(nodes.take(kept)), key.take(kept).astype(np.int32))
        kept = kept[lower.take(kept) <= edges.bound.take(component.take(kept))]
        return nodes.take(kept), others.take(kept)

    def search(roots: Array) -> None:
        for _ in descend(step, count - 1, roots, np.zeros_like(roots)):
            pass

    roots = np.arange(len(askers[-1].rows))
    run_blocks(search, np.array_split(roots, min(thread_count(), len(rows) // 2000 + 1)))
