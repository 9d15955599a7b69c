"""Agglomerative clustering in rounds of reciprocal best pairs.

Under a reducible linkage (Ward's, average) the result is that of merging the one best pair at a time: see
Sumengen et al., "Scaling hierarchical agglomerative clustering to billion-sized datasets" (2021).
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.backends.protocol.links import Links
from gpuclust.graph.group_graph import GroupGraph


@dataclass(frozen=True)
class Merges:
    """Cheapest first. Nodes are numbered as in SciPy: the leaves, then one for each merge."""

    leaves: int
    children: np.ndarray  # (merges, 2) nodes
    costs: np.ndarray  # (merges,) ascending; infinite between groups that nothing links
    measures: np.ndarray  # (merges,) what the linkage says of each merged group

    def groups(self, count: int = 1) -> np.ndarray:
        """(leaves,) each leaf's group when `count` are left."""
        made = self.children[: max(0, self.leaves - count)]
        above = np.arange(self.leaves + len(made))
        above[made] = above[self.leaves :, None]
        return groups_under(above)[: self.leaves]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of the values of the leaves under it."""
        totals = values.tolist()
        for a, b in self.children.tolist():
            totals.append(totals[a] + totals[b])
        return np.array(totals)


def groups_under(above: np.ndarray) -> np.ndarray:
    """Number nodes by the root that they lead up to, where roots are above themselves."""
    while (above[above] != above).any():
        above = above[above]
    return (np.cumsum(above == np.arange(len(above)), dtype=np.int32) - 1)[above]


class Linkage(Protocol):
    sizes: np.ndarray  # by group

    def best_partners(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's cheapest partner, the lowest of equals, and that cost: infinite if it has none."""

    def merge(self, numbers: np.ndarray) -> np.ndarray:
        """Make one group of those with the same new number. Returns a measure of each, of the linkage's choosing."""


def agglomerate(linkage: Linkage) -> Merges:
    """Merge until one group is left. This uses up `linkage`."""
    leaves = made = len(linkage.sizes)
    node, floor = np.arange(leaves), np.full(leaves, -np.inf)
    children, costs, measures = [np.empty((0, 2), np.int64)], [np.empty(0)], [np.empty(0)]
    while len(node) > 1:
        partner, cost = linkage.best_partners()
        stay, go = _pairs(partner, cost, linkage.sizes)
        floor[stay] = np.maximum(cost[stay], np.maximum(floor[stay], floor[go]))  # no merge sorts before its parts
        children.append(np.column_stack([node[stay], node[go]]))
        costs.append(floor[stay])
        node[stay], made = made + np.arange(len(stay)), made + len(stay)
        remains = np.ones(len(node), bool)
        remains[go] = False
        numbers = np.cumsum(remains) - 1
        numbers[go] = numbers[stay]
        measures.append(linkage.merge(numbers)[numbers[stay]])
        node, floor = node[remains], floor[remains]
    order = np.argsort(np.concatenate(costs), kind="stable")
    renamed = np.append(np.arange(leaves), leaves + np.argsort(order))
    by_merge = (np.concatenate(parts)[order] for parts in (costs, measures))
    return Merges(leaves, renamed[np.concatenate(children)[order]], *by_merge)


def _pairs(partner: np.ndarray, cost: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if cost.min() == np.inf:  # nothing is linked any more: the smallest go first
        smallest = np.argsort(sizes, kind="stable")[: 2 * max(1, len(sizes) // 8)]
        return smallest[0::2], smallest[1::2]
    groups = np.arange(len(cost))
    stay = np.flatnonzero((partner[partner] == groups) & (groups < partner) & (cost < np.inf))
    if not stay.size:  # rounding or a tie has hidden that the cheapest pair is reciprocal
        stay = cost.argmin(axis=0, keepdims=True)
    return stay, partner[stay]


class WardLinkage:
    """A merge costs the squared error that it adds: W_a W_b / (W_a + W_b) |v_a - v_b|². `backend` does the sums."""

    def __init__(self, centers: np.ndarray, weights: np.ndarray, backend: Backend = CPU) -> None:
        self.sizes: np.ndarray = weights.astype(np.float64)
        self._groups = backend.groups
        self._centers = backend.arrays.asarray(centers - np.average(centers, axis=0, weights=self.sizes))
        self._partner: np.ndarray = np.full(len(centers), -1)
        self._cost: np.ndarray = np.empty(len(centers))

    def best_partners(self) -> tuple[np.ndarray, np.ndarray]:
        stale = np.flatnonzero(self._partner < 0)
        self._partner[stale], self._cost[stale] = self._groups.ward_partners(self._centers, self.sizes, stale)
        return self._partner, self._cost

    def merge(self, numbers: np.ndarray) -> np.ndarray:
        sizes, merged = np.bincount(numbers, self.sizes), (np.bincount(numbers) > 1)[numbers]
        self._centers = self._groups.sums(self._centers, self.sizes / sizes[numbers], numbers)
        partner, cost = np.empty(len(sizes), np.int64), np.empty(len(sizes))
        # A merge brings nothing nearer, so a group whose partner is unchanged keeps it.
        partner[numbers], cost[numbers] = (
            np.where(merged | merged[self._partner], -1, numbers[self._partner]),
            self._cost,
        )
        self.sizes, self._partner, self._cost = sizes, partner, cost
        return sizes


def flows(adjacency: Array) -> tuple[Array, Array]:
    """The weight that each group sends, and that it receives."""
    wide = adjacency.astype(np.int64)  # CuPy comes with these sums compiled
    return wide.sum(axis=1), wide.sum(axis=0)


class AverageLinkage:
    """Against chance, which is reducible: a merge costs 1 over the resolution at which it gains modularity.

    `adjacency` is a square array of integers on `backend`, and may be directed.
    """

    def __init__(self, adjacency: Array, backend: Backend = CPU) -> None:
        both, count = (adjacency + adjacency.T).ravel(), len(adjacency)
        cells = backend.xp.flatnonzero(both)
        cells = cells[cells // count < cells % count]
        links = Links(cells // count, cells % count, both[cells].astype(np.float64))
        self._graph = GroupGraph.of(links, np.zeros(count), backend)
        sent, received = flows(adjacency)
        self.sizes: np.ndarray = to_host(sent).astype(np.float64)
        self._received: np.ndarray = to_host(received).astype(np.float64)

    def best_partners(self) -> tuple[np.ndarray, np.ndarray]:
        sent, received = self._graph.at_ends(self.sizes), self._graph.at_ends(self._received)
        by_chance = (sent[0] * received[1] + sent[1] * received[0]) / self.sizes.sum()
        return self._graph.cheapest_links(by_chance / self._graph.links.weights)

    def merge(self, numbers: np.ndarray) -> np.ndarray:
        self._graph = self._graph.merged(numbers)
        self.sizes, self._received = np.bincount(numbers, self.sizes), np.bincount(numbers, self._received)
        return self.sizes
