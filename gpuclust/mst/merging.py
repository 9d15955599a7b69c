"""Joining pieces from the bottom up. Unlike a cut, a join need not follow the tree."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend
from gpuclust.backends.protocol.links import Links
from gpuclust.graph.agglomeration import Merges, agglomerate
from gpuclust.graph.group_graph import GroupGraph

_EXACT_BITS = 50  # of all weights, which volumes count twice


class PieceGraph:
    """The neighbour graph summed over pieces of these `sizes`, from each pair of them once, the lower first."""

    def __init__(
        self, sizes: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray, backend: Backend = CPU
    ) -> None:
        weights = np.ceil(weights / 2.0 ** max(0, math.frexp(weights.sum(dtype=np.float64))[1] - _EXACT_BITS))
        own, apart = np.flatnonzero(first == second), np.flatnonzero((first != second) & (weights > 0))
        self.sizes, self.assoc = sizes, np.maximum(2 * np.bincount(first[own], weights[own], len(sizes)), 1.0)
        self._links = Links(first[apart].astype(np.int64), second[apart].astype(np.int64), weights[apart])
        self.groups = GroupGraph.of(self._links, self.assoc, backend)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """Without the diagonal."""
        upper = sparse.csr_array((self._links.weights, (self._links.first, self._links.second)), (len(self.sizes),) * 2)
        return upper + upper.T

    @property
    def volume(self) -> np.ndarray:
        links = self._links
        return self.assoc + sum(np.bincount(end, links.weights, len(self.sizes)) for end in (links.first, links.second))

    def worst_borders(self, labellings: np.ndarray, exponent: float) -> np.ndarray:
        """The highest score between two clusters, as in `CutRule` at a cost of 1. Each labelling coarsens the last."""
        graph, before, worst = self.groups, np.arange(len(self.sizes)), []
        for cluster in labellings:
            numbers = np.empty(len(graph.assoc), np.int64)
            numbers[before] = cluster
            graph, before = graph.merged(numbers), cluster
            lightness = graph.at_ends(1 / np.bincount(cluster, self.sizes))
            scores = _min_max_cuts(graph) * (lightness[0] + lightness[1]) ** exponent
            worst.append(float(scores.max()) if scores.size else 0.0)
        return np.array(worst)


@dataclass(frozen=True)
class Joins:
    """Nodes: the p pieces, then one for each join."""

    merges: Merges
    min_max: np.ndarray  # (p - 1,) the Mcut between the groups of each join
    leak: np.ndarray  # (2p - 1,) the weight to all other nodes, over assoc
    sizes: np.ndarray  # (2p - 1,)


def join_pieces(graph: PieceGraph) -> Joins:
    """Join the groups with the largest Mcut between them, again and again. Groups that no link joins come last."""
    merges = agglomerate(_MinMaxLinkage(graph.groups, graph.sizes))
    assoc = np.append(graph.assoc, merges.measures)
    cut = (merges.measures - assoc[merges.children].sum(axis=1)) / 2
    min_max = (cut[:, None] / assoc[merges.children]).sum(axis=1)
    return Joins(merges, min_max, merges.totals(graph.volume) / assoc - 1, merges.totals(graph.sizes))


@dataclass
class _MinMaxLinkage:
    graph: GroupGraph
    sizes: np.ndarray

    def best_partners(self) -> tuple[np.ndarray, np.ndarray]:
        return self.graph.cheapest_links(1 / _min_max_cuts(self.graph))

    def merge(self, numbers: np.ndarray) -> np.ndarray:
        self.graph, self.sizes = self.graph.merged(numbers), np.bincount(numbers, self.sizes)
        return self.graph.assoc


def _min_max_cuts(graph: GroupGraph) -> Array:
    one, other = graph.at_ends(graph.assoc)
    return graph.links.weights / one + graph.links.weights / other
