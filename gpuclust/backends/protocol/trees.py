"""Rooting a spanning forest, and cutting it by sums over a neighbour graph.

Edge e of a forest has two arcs: arc 2e + s leaves edges[e, s] for the edge's other end. Edges ascend by length.
A rooted forest names each edge by its lower end, the child. Every sum is an integer, and every tie has a rule that
does not depend on the order of a point's children, so the backends agree although their tours differ.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors

LINKS = 16  # of a point: its listed neighbours, then its parent
# The rows of `Layout.sums`.
SIZE, DEGREE, MEETING = range(3)
# What `best_cuts` does with a piece.
CLOSED, BY_SCORE, BY_MIN_MAX = range(3)


@dataclass(frozen=True)
class Rooted:
    """A forest in depth-first order: the subtree of v fills the span[v] positions from position[v] on."""

    parent: Array  # (n,) int32; a root is its own
    edge: Array  # (n,) int32: the edge to the parent; -1 at a root
    position: Array  # (n,) int32
    span: Array  # (n,) int32


@dataclass(frozen=True)
class Graph:
    """Directed links. A slot that is not in use links the point to itself with weight 0."""

    neighbors: Array  # (n, LINKS) int32
    weights: Array  # (n, LINKS) int64 similarities


@dataclass(frozen=True)
class Similarity:
    """A link i -> j of squared length q weighs max(1, floor(crowding**1.5 * closeness * mass[i] * mass[j] * unit)).

    crowding = typical / max(q, wide[i], wide[j]), held within `crowding_range`
    closeness = min(1, near[i] * near[j] / q)
    """

    wide: Array  # (n,) float64 squared distances, above 0
    near: Array  # (n,) float64 distances
    mass: Array  # (n,) float64
    typical: float
    crowding_range: tuple[float, float]
    unit: float
    limit: float  # no link has a greater squared length


@dataclass(frozen=True)
class Layout:
    """A forest cut into pieces, each a run of positions in depth-first order. `split` updates it in place."""

    position: Array  # (n,) int32
    span: Array  # (n,) int32, within the piece
    piece: Array  # (n,) int32; -1 for points that take no part
    # (3, n) int64 by point: its rows; the weight of the links that start or end at it; the weight of the links whose
    # ends have it as their lowest common ancestor. Links between pieces are left out.
    sums: Array


@dataclass(frozen=True)
class CutRule:
    """Cutting an edge into sides of a and b rows scores Mcut * cost * u**exponent, where u = 1/a + 1/b.

    Mcut = cut/assoc(A) + cut/assoc(B), where cut is the weight of the links between the sides and assoc is twice the
    weight of those within one, at least 1. Without a graph, Mcut is 1.
    """

    cost: Array  # (n,) float64 by child, above 0; infinite where the edge cannot be cut, and at roots
    edge: Array  # (n,) int32: of equal scores, the highest edge is cut
    exponent: float
    min_size: int
    uses_graph: bool


@dataclass(frozen=True)
class Cuts:
    """The least-scoring cut of each piece, on the host. Where there is none, child is -1 and the scores infinite."""

    child: np.ndarray
    position: np.ndarray
    span: np.ndarray
    score: np.ndarray
    min_max: np.ndarray


class TreePrimitives(Protocol):
    def lowest_connected(self, edges: Array, n: int) -> Array:
        """(n,) int32: the lowest point that the (e, 2) int32 `edges` connect each point to."""

    def euler_tour(self, edges: Array) -> Array:
        """(2e,) int64: each arc's place in a walk around a tree that starts and ends at its highest point, e."""

    def side_lengths(self, arcs: Array, starts: Array, tails: Array, lengths: Array, side_edges: int) -> Array:
        """(2e,) float64 for each arc: the mean length of the edges grown from its head; infinite if there are none.

        Growth takes the lowest edge on its frontier, `side_edges` times at most, and never the arc's own.
        The int64 arcs[starts[v]:starts[v + 1]] leave v, ascending. `tails` is (2e,) int32 and `lengths` (e,) float64.
        """

    def neighbor_means(self, indices: Array, values: Array) -> Array:
        """(n,) float64: the mean of `values` over each row of `indices`, added from left to right."""

    def link(self, lists: Neighbors, parent: Array, parent_squared: Array, similarity: Similarity) -> Graph:
        """The graph of at most LINKS - 1 listed neighbours and the tree."""

    def common_ancestors(self, rooted: Rooted, graph: Graph, sums: Array) -> Array:
        """(n, LINKS) int32: the lowest common ancestor of each link's ends. Adds the links to `sums`."""

    def best_cuts(self, layout: Layout, rule: CutRule, pieces: np.ndarray) -> Cuts:
        """`pieces` is (count, 3) int32 on the host: first and end position, then CLOSED, BY_SCORE or BY_MIN_MAX."""

    def split(self, layout: Layout, links: tuple[Graph, Array] | None, moves: np.ndarray) -> None:
        """Move subtrees to the end of their pieces' runs as new pieces, and take the links that they part from `sums`.

        `moves` is (pieces afterwards, 4) int32 on the host. For a piece that is cut: its other half, the subtree's
        position and span, and the end of the run. For a new piece, its other half. Otherwise -1 comes first.
        `links` is the graph and its common ancestors.
        """

    def vote(self, graph: Graph, labels: Array) -> Array:
        """(n,) int32: the label that weighs most among each point's links. Ties keep the label, else take the lower."""

    def links_between(self, graph: Graph, labels: Array, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """On the host, ascending: the labels a <= b that links join, and the int64 weight of those links. Skips -1."""
