"""From neighbour lists and a spanning forest to clusters at any count. No step here reads the rows themselves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.trees import CutRule, Graph, Rooted
from gpuclust.graph.components import large_components
from gpuclust.mst.factors import cost_of, distance_factors, listed_factors
from gpuclust.mst.gaps import find_gaps
from gpuclust.mst.graph import estimate_dimension, neighbor_graph
from gpuclust.mst.merging import PieceGraph, join_pieces
from gpuclust.mst.neighbor_tree import NeighborTree
from gpuclust.mst.noise import far_outliers
from gpuclust.mst.propagation import propagate_labels
from gpuclust.mst.rooting import prune_leaves, root_forest
from gpuclust.mst.splitting import Pieces, first_cuts, split_forest

CUTS = ("graph", "local", "length")
BYTES_PER_POINT = 700  # at the peak, the neighbour tree included
_SPARE_PIECES = 48  # beyond the count
# Joined pieces replace the tree's cuts when the worst border of the cuts is this many times worse.
_CLEARLY_WORSE = 1.5
_MOST_ROUNDS_OF_MOVES = 48  # groups settle sooner; in one cloud, borders can drift for hundreds


@dataclass(frozen=True)
class CutSettings:
    n_clusters: int | None
    cut: str
    prune: int
    min_cluster_size: int
    balance: float
    side_edges: int
    flags_outliers: bool


class Cutter:
    """The trees of the forest that are large enough to be clusters, and the ways to cut them."""

    def __init__(self, neighbor_tree: NeighborTree, settings: CutSettings, backend: Backend) -> None:
        self.neighbor_tree, self.settings, self.backend = neighbor_tree, settings, backend
        edges, copies = neighbor_tree.forest.edges, neighbor_tree.copies
        if neighbor_tree.limit == math.inf:
            self.tree_of_point = backend.xp.zeros(len(copies), np.int32)
            # The root sets the direction of the tree's links, so it must not depend on the order of the rows.
            root = neighbor_tree.lists.squared[:, -1].argmax() if len(edges) else self.tree_of_point[0]
            self.roots = self._every_root = root.astype(np.int32).reshape(1)
        else:
            self._every_root = large_components(edges, copies, 1, backend)[0].astype(np.int32)
            self.roots, self.tree_of_point = large_components(edges, copies, max(settings.min_cluster_size, 2), backend)
        self.can_cut = bool(len(edges) and len(self.roots))

    def labels(self, count: int, graph_cuts: "GraphCuts | None" = None) -> Array:
        """(m,) int32 by point, in no order of size; -1 outside the trees.

        There are more clusters than asked for if the forest has more trees, and fewer if the allowed cuts run out.
        """
        settings, backend, forest = self.settings, self.backend, self.neighbor_tree.forest
        if not self.can_cut or count <= len(self.roots):
            return self.tree_of_point
        if settings.cut == "graph":
            return (graph_cuts or GraphCuts(self, count)).labels(count)
        if (settings.cut, settings.prune, settings.min_cluster_size) == ("length", 0, 1):  # single linkage
            kept = forest.edges[: max(0, len(forest.edges) + len(self.roots) - count)]
            return large_components(kept, self.tree_of_point >= 0, 1, backend)[1]
        # The patent's two cuts: the longest edges, or those with the largest distance factor.
        if settings.cut == "length":
            cost, exponent = backend.xp.arange(len(forest.edges), 0, -1, dtype=np.float64), 0.0
        else:
            cost, exponent = self._local_cost, 2 * settings.balance
        pieces = self.split(cost, exponent, None, count)
        return _of_points(first_cuts(pieces, count), pieces.of_point, backend)

    def split(self, cost: Array, exponent: float, graph: Graph | None, wanted: int) -> Pieces:
        xp, edge, copies = self.backend.xp, self.rooted.edge, self.neighbor_tree.copies
        if self.settings.flags_outliers:  # far outliers count for nothing, so that no cut is spent on them
            copies = copies * ~self.is_far
        by_child = xp.where(edge >= 0, xp.where(self._remains, cost, np.inf)[edge], np.inf)
        rule = CutRule(by_child, edge, exponent, self.settings.min_cluster_size, graph is not None)
        return split_forest(self.rooted, self.roots, self.tree_of_point, copies, rule, graph, wanted, self.backend)

    @cached_property
    def rooted(self) -> Rooted:
        return root_forest(self.neighbor_tree.forest.edges, self._every_root, self.backend)

    @cached_property
    def is_far(self) -> Array:
        return far_outliers(self.neighbor_tree, self.settings.min_cluster_size, self.backend)

    @cached_property
    def _local_cost(self) -> Array:
        forest, m = self.neighbor_tree.forest, len(self.tree_of_point)
        return cost_of(distance_factors(forest, self._remains, m, self.settings.side_edges, self.backend), self.backend)

    @cached_property
    def _remains(self) -> Array:
        is_protected = self.neighbor_tree.copies >= max(self.settings.min_cluster_size, 2)
        return prune_leaves(self.neighbor_tree.forest.edges, is_protected, self.settings.prune, self.backend)


class GraphCuts:
    """Min-max cuts on the neighbour graph: split the tree into more pieces than clusters, vote, and join them again."""

    def __init__(self, cutter: Cutter, count: int) -> None:
        """With pieces enough for `count` clusters."""
        self._backend = backend = cutter.backend
        tree, rooted, self._settings = cutter.neighbor_tree, cutter.rooted, cutter.settings
        self._copies, squared, self._labels = tree.copies, tree.forest.squared, dict[int, Array]()
        self._groups: dict[int, np.ndarray] = {}
        self._graph = neighbor_graph(
            tree, rooted, int(tree.copies.astype(np.int64).sum()), self._settings.min_cluster_size, backend
        )
        cost = cost_of(listed_factors(tree, backend), backend)
        self.pieces = pieces = cutter.split(cost, 2 * self._settings.balance, self._graph, count + _SPARE_PIECES)
        self.piece_of_point, sizes = self._vote(pieces.of_point, len(pieces))
        links = backend.trees.links_between(self._graph, self.piece_of_point, len(pieces))
        self._between = PieceGraph(sizes, *links, backend)
        self._joins = join_pieces(self._between)

        cut_edges = rooted.edge[backend.arrays.asarray(pieces.child[pieces.order[pieces.trees :]])]
        lengths, usual = np.sqrt(to_host(squared[cut_edges])), math.sqrt(tree.usual_squared)
        self.gaps_in = partial(find_gaps, self._joins, pieces.min_max, lengths=lengths, usual_length=usual)
        self.gaps = self.gaps_in(estimate_dimension(tree, backend))

    def groups(self, counts: Sequence[int]) -> list[np.ndarray]:
        """Each piece's cluster, at each of these counts."""
        self._groups |= {count: first_cuts(self.pieces, count) for count in counts if self.gaps.is_plain[count - 1]}
        if missing := sorted(set(counts) - self._groups.keys(), reverse=True):
            graph, starts = self._between, self._cut_or_joined(missing)
            # Where clusters overlap, cuts and joins both misplace some pieces, which then move.
            refined = self._backend.links.refine(graph.adjacency, graph.assoc, starts, _MOST_ROUNDS_OF_MOVES)
            self._groups.update(zip(missing, refined, strict=True))
        return [self._groups[count] for count in counts]

    def _cut_or_joined(self, descending: list[int]) -> np.ndarray:
        """Cuts follow thin gaps best; joins mend a cluster that lies in separate branches."""
        cut = np.array([first_cuts(self.pieces, count) for count in descending])
        joined = np.array([self._joins.merges.groups(count) for count in descending])
        of_cut, of_joined = (self._between.worst_borders(each, 2 * self._settings.balance) for each in (cut, joined))
        return np.where((of_cut > _CLEARLY_WORSE * of_joined)[:, None], joined, cut)

    def labels(self, count: int) -> Array:
        count = min(max(count, self.pieces.trees), len(self.pieces))
        if count == self.pieces.trees or self.gaps.is_plain[count - 1]:  # nothing for votes to mend
            return _of_points(first_cuts(self.pieces, count), self.pieces.of_point, self._backend)
        if count not in self._labels:
            unvoted = _of_points(self.groups([count])[0], self.piece_of_point, self._backend)
            self._labels[count] = self._vote(unvoted, count)[0]
        return self._labels[count]

    def _vote(self, labels: Array, count: int) -> tuple[Array, np.ndarray]:
        return propagate_labels(
            self._graph, labels, count, self._copies, self._settings.min_cluster_size, self._backend
        )


def _of_points(cluster_of_piece: np.ndarray, piece_of_point: Array, backend: Backend) -> Array:
    return backend.arrays.asarray(np.append(cluster_of_piece, np.int32(-1)))[piece_of_point]
