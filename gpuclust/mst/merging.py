"""Joining pieces from the bottom up, on the host. Unlike a cut, a join need not follow the tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gpuclust.graph.agglomeration import GraphLinkage, Merges, agglomerate


@dataclass(frozen=True)
class PieceGraph:
    """The neighbour graph summed over pieces."""

    sizes: np.ndarray  # rows
    assoc: np.ndarray  # twice the weight within a piece
    first: np.ndarray  # pairs of different pieces that links join, in both orders
    second: np.ndarray
    cut: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> "PieceGraph":
        """From each pair once."""
        apart = first != second
        assoc = 2 * np.bincount(first[~apart], weights[~apart], len(sizes))
        first, second, cut = first[apart], second[apart], np.tile(weights[apart].astype(np.float64), 2)
        return cls(sizes, np.maximum(assoc, 1.0), np.append(first, second), np.append(second, first), cut)

    @cached_property
    def links(self) -> sparse.csr_array:
        return sparse.csr_array((self.cut, (self.first, self.second)), (len(self.sizes), len(self.sizes)))

    @cached_property
    def volume(self) -> np.ndarray:
        return self.assoc + np.bincount(self.first, self.cut, len(self.sizes))

    def worst_border(self, cluster: np.ndarray, exponent: float) -> float:
        """The highest score between two clusters of pieces, as in `CutRule` at a cost of 1."""
        pieces, sizes = np.arange(len(cluster)), np.bincount(cluster, self.sizes)
        members = sparse.csr_array((np.ones(len(pieces)), (cluster, pieces)))
        sums = (members @ self.links @ members.T).tocoo()
        assoc, apart = np.bincount(cluster, self.assoc) + sums.diagonal(), sums.row != sums.col
        a, b, cut = sums.row[apart], sums.col[apart], sums.data[apart]
        return float(np.max((cut / assoc[a] + cut / assoc[b]) * (1 / sizes[a] + 1 / sizes[b]) ** exponent, initial=0))


@dataclass(frozen=True)
class Joins:
    """Nodes: the p pieces, then one for each join."""

    merges: Merges
    min_max: np.ndarray  # (p - 1,) the Mcut between the groups of each join
    leak: np.ndarray  # (2p - 1,) the weight to all other nodes, over assoc
    sizes: np.ndarray  # (2p - 1,)


def join_pieces(graph: PieceGraph) -> Joins:
    """Join the groups with the largest Mcut between them, again and again. Groups that no link joins come last."""
    p = len(graph.sizes)
    links = graph.links + sparse.diags_array(graph.assoc)
    merges = agglomerate(GraphLinkage(links, _join_cost, graph.sizes))
    cut = np.bincount(merges.meetings(graph.first, graph.second), graph.cut / 2, 2 * p - 1)
    assoc = merges.totals(np.append(graph.assoc, 2 * cut[p:]))
    min_max = (cut[p:, None] / assoc[merges.children]).sum(axis=1)
    return Joins(merges, min_max, merges.totals(graph.volume) / assoc - 1, merges.totals(graph.sizes))


def _join_cost(graph: GraphLinkage, a: np.ndarray, b: np.ndarray, between: np.ndarray) -> np.ndarray:
    return 1 / (between / graph.within[a] + between / graph.within[b])
