"""From neighbour lists and a spanning forest to clusters. No step here reads the rows themselves."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.trees import CutRule, Graph, Rooted
from gpuclust.mst.counting import PLAIN_GAP, Count, choose_count, gap_ratios
from gpuclust.mst.factors import cost_of, distance_factors, listed_factors
from gpuclust.mst.graph import dimension_of, nearness, neighbor_graph
from gpuclust.mst.merging import Hierarchy, PieceGraph, join_pieces
from gpuclust.mst.neighbor_tree import NeighborTree
from gpuclust.mst.noise import flag_outliers
from gpuclust.mst.propagation import label_totals, propagate_labels
from gpuclust.mst.refinement import refine_normalised_cut
from gpuclust.mst.rooting import number_trees, prune_leaves, root_forest
from gpuclust.mst.splitting import Pieces, first_cuts, split_forest

CUTS = ("graph", "local", "length")
BYTES_PER_POINT = 700  # at the peak, the neighbor_tree included
_FEWEST_PIECES = 48
# Added to Mcut for each 1/rows of a side. That no link leaves a few far rows says less than that none leaves many.
_DOUBT = 0.03
# Joined pieces replace the tree's cuts when the worst border of the cuts is this many times worse.
_CLEARLY_WORSE = 1.5


@dataclass(frozen=True)
class Settings:
    n_clusters: int | None
    cut: str
    prune: int
    min_cluster_size: int
    balance: float
    side_edges: int
    flags_outliers: bool


@dataclass(frozen=True)
class Clusters:
    labels: Array  # (m,) int32 by point, in no order of size; -1 is noise
    count: int
    evidence: Count


@dataclass(frozen=True)
class _Trees:
    """The trees that are large enough to be clusters, rooted and pruned."""

    neighbor_tree: NeighborTree
    rooted: Rooted
    roots: Array
    of_point: Array
    remains: Array  # (e,) bool
    settings: Settings
    backend: Backend

    def split(self, cost: Array, exponent: float, graph: Graph | None, wanted: int) -> Pieces:
        xp, edge = self.backend.xp, self.rooted.edge
        by_child = xp.where(edge >= 0, xp.where(self.remains, cost, np.inf)[edge], np.inf)
        doubt = 0.0 if graph is None else _DOUBT
        rule = CutRule(by_child, edge, exponent, doubt, self.settings.min_cluster_size, graph is not None)
        copies = self.neighbor_tree.copies
        return split_forest(self.rooted, self.roots, self.of_point, copies, rule, graph, wanted, self.backend)

    def labels(self, cluster_of_piece: np.ndarray, piece_of_point: Array) -> Array:
        return self.backend.arrays.asarray(np.append(cluster_of_piece, np.int32(-1)))[piece_of_point]


def find_clusters(neighbor_tree: NeighborTree, settings: Settings, backend: Backend) -> Clusters:
    """There are more clusters than asked for if the forest has more trees, and fewer if the allowed cuts run out."""
    clusters = _cut(neighbor_tree, settings, backend)
    if settings.flags_outliers:
        return replace(clusters, labels=flag_outliers(clusters.labels, clusters.count, neighbor_tree, backend))
    return clusters


def _cut(neighbor_tree: NeighborTree, settings: Settings, backend: Backend) -> Clusters:
    xp = backend.xp
    edges, m = neighbor_tree.forest.edges, len(neighbor_tree.copies)
    if neighbor_tree.limit == math.inf:
        of_point = xp.zeros(m, np.int32)
        every_root = roots = of_point[:1]
    else:
        lowest = backend.trees.lowest_connected(edges, m)
        every_root = xp.flatnonzero(lowest == xp.arange(m)).astype(np.int32)
        roots, of_point = number_trees(lowest, neighbor_tree.copies, max(settings.min_cluster_size, 2), backend)
    if not (len(edges) and len(roots)):
        reason = (
            "Each cluster is one repeated row." if len(roots) else "The radius joins no group as large as a cluster."
        )
        return Clusters(of_point, len(roots), Count.only(len(roots), reason))
    if settings.n_clusters and (settings.cut, settings.prune, settings.min_cluster_size) == ("length", 0, 1):
        return _single_linkage(neighbor_tree, of_point, max(0, settings.n_clusters - len(roots)), backend)
    remains = prune_leaves(edges, neighbor_tree.copies >= max(settings.min_cluster_size, 2), settings.prune, backend)
    trees = _Trees(neighbor_tree, root_forest(edges, every_root, backend), roots, of_point, remains, settings, backend)
    if settings.cut == "graph":
        return _cut_on_graph(trees)
    if settings.n_clusters:
        return _cut_on_tree(trees, Count.only(settings.n_clusters, "The count was given."))
    return _cut_on_tree(trees, _cut_on_graph(trees).evidence)


def _single_linkage(neighbor_tree: NeighborTree, tree_of_point: Array, cuts: int, backend: Backend) -> Clusters:
    edges = neighbor_tree.forest.edges
    lowest = backend.trees.lowest_connected(edges[: max(0, len(edges) - cuts)], len(tree_of_point))
    roots, labels = number_trees(lowest, tree_of_point >= 0, 1, backend)
    return Clusters(labels, len(roots), Count.only(len(roots), "The count was given."))


def _cut_on_tree(trees: _Trees, evidence: Count) -> Clusters:
    """The patent's two cuts: the longest edges, or those with the largest distance factor."""
    settings, backend, forest = trees.settings, trees.backend, trees.neighbor_tree.forest
    if settings.cut == "length":
        cost, exponent = backend.xp.arange(len(forest.edges), 0, -1, dtype=np.float64), 0.0
    else:
        factors = distance_factors(forest, trees.remains, len(trees.of_point), settings.side_edges, backend)
        cost, exponent = cost_of(factors, backend), 2 * settings.balance
    pieces = trees.split(cost, exponent, None, evidence.best)
    cluster = first_cuts(pieces, evidence.best)
    return Clusters(trees.labels(cluster, pieces.of_point), int(cluster.max()) + 1, evidence)


def _cut_on_graph(trees: _Trees) -> Clusters:
    """Cut into more pieces than there are clusters, then count and group them by the links between them."""
    settings, backend, neighbor_tree = trees.settings, trees.backend, trees.neighbor_tree
    copies, min_size = neighbor_tree.copies, settings.min_cluster_size
    graph = neighbor_graph(neighbor_tree, trees.rooted, int(copies.sum()), min_size, backend)
    wanted = max(_FEWEST_PIECES, 2 * (settings.n_clusters or 0))
    pieces = trees.split(cost_of(listed_factors(neighbor_tree, backend), backend), 2 * settings.balance, graph, wanted)
    if len(pieces) == pieces.trees:
        reason = f"No cut leaves {min_size} rows on both sides."
        return Clusters(pieces.of_point, pieces.trees, Count.only(pieces.trees, reason))
    piece_of_point, sizes = propagate_labels(graph, pieces.of_point, len(pieces), copies, min_size, backend)
    between = PieceGraph.of(sizes, *backend.trees.links_between(graph, piece_of_point, len(pieces)))
    hierarchy = join_pieces(between)
    gaps = _gaps(trees, pieces)
    by_piece = label_totals(piece_of_point, len(pieces), nearness(neighbor_tree, backend) * copies, backend)
    evidence = choose_count(hierarchy, dimension_of(hierarchy.totals(by_piece) / hierarchy.sizes), pieces.uncut, gaps)
    count = min(max(settings.n_clusters or evidence.best, pieces.trees), len(pieces))
    if count == pieces.trees or gaps[count - pieces.trees - 1] >= PLAIN_GAP:  # nothing for votes to mend
        return Clusters(trees.labels(first_cuts(pieces, count), pieces.of_point), count, evidence)
    labels = trees.labels(_group_pieces(pieces, between, hierarchy, count, settings.balance), piece_of_point)
    return Clusters(propagate_labels(graph, labels, count, copies, min_size, backend)[0], count, evidence)


def _gaps(trees: _Trees, pieces: Pieces) -> np.ndarray:
    squared = trees.neighbor_tree.forest.squared
    children = trees.backend.arrays.asarray(pieces.child[pieces.order[pieces.trees :]])
    lengths = np.sqrt(to_host(squared[trees.rooted.edge[children]]))
    return gap_ratios(lengths, math.sqrt(float(squared[3 * len(squared) // 4])))


def _group_pieces(pieces: Pieces, between: PieceGraph, hierarchy: Hierarchy, count: int, balance: float) -> np.ndarray:
    """The tree's own cuts follow thin gaps best. Joins mend a cluster that the tree holds in separate branches."""
    cut, joined = first_cuts(pieces, count), hierarchy.clusters(count)
    of_cut, of_joined = (between.worst_border(cluster, _DOUBT, 2 * balance) for cluster in (cut, joined))
    return refine_normalised_cut(between, joined if of_cut > _CLEARLY_WORSE * of_joined else cut)
