"""Agglomerative clustering in rounds of reciprocal best pairs.

Under a reducible linkage (Ward's, average) the result is that of merging the one best pair at a time: see
Sumengen et al., "Scaling hierarchical agglomerative clustering to billion-sized datasets" (2021).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Backend


@dataclass(frozen=True)
class Merges:
    """Cheapest first. Nodes are numbered as in SciPy: the leaves, then one for each merge."""

    leaves: int
    children: np.ndarray  # (merges, 2) nodes
    costs: np.ndarray  # (merges,) ascending; infinite between groups that nothing links

    def groups(self, count: int = 1) -> np.ndarray:
        """(leaves,) each leaf's group when `count` are left."""
        made = self.children[: max(0, self.leaves - count)]
        above = np.arange(self.leaves + len(made))
        above[made] = above[self.leaves :, None]
        return groups_under(above)[: self.leaves]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of the values at and under it. `values` is by leaf, or by node."""
        totals = values.tolist() + [0] * (self.leaves + len(self.children) - len(values))
        for node, (a, b) in enumerate(self.children.tolist(), self.leaves):
            totals[node] += totals[a] + totals[b]
        return np.array(totals)

    def meetings(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The node at which each pair of different leaves comes together, if the merges end in one group."""
        above = np.arange(2 * self.leaves - 1)
        above[self.children] = above[self.leaves :, None]
        jumps = [above]
        for _ in range(self.leaves.bit_length()):
            jumps.append(jumps[-1][jumps[-1]])
        # In depth-first order a node's leaves are a run. Climb from `first` while the run lacks `second`.
        spans, starts = self.totals(np.ones(self.leaves, np.int64)), np.zeros(len(above), np.int64)
        starts[self.children[:, 1]] = spans[self.children[:, 0]]
        for jump in jumps:
            starts += starts[jump]
        for jump in reversed(jumps):
            offsets = starts[second] - starts[jump[first]]
            first = np.where((offsets < 0) | (offsets >= spans[jump[first]]), jump[first], first)
        return above[first]


def groups_under(above: np.ndarray) -> np.ndarray:
    """Number nodes by the root that they lead up to, where roots are above themselves."""
    while (above[above] != above).any():
        above = above[above]
    return np.unique(above, return_inverse=True)[1].astype(np.int32)


class Linkage(Protocol):
    sizes: np.ndarray  # by group

    def best_partners(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's cheapest partner, the lowest of equals, and that cost: infinite if it has none."""

    def merge(self, numbers: np.ndarray) -> None:
        """Make one group of those with the same new number."""


def agglomerate(linkage: Linkage, *, pace: float = 1.0) -> Merges:
    """Merge until one group is left. This uses up `linkage`.

    Only the share `pace` of the groups, those with the cheapest partners, may merge in a round. Lower it where a merge
    can make another one cheaper, so that a poor pair does not go before a good one that has yet to form.
    """
    leaves = made = len(linkage.sizes)
    node, floor = np.arange(leaves), np.full(leaves, -np.inf)
    children, costs = [np.empty((0, 2), np.int64)], [np.empty(0)]
    while len(node) > 1:
        partner, cost = linkage.best_partners()
        stay, go = _pairs(partner, cost, linkage.sizes, pace)
        floor[stay] = np.maximum(cost[stay], np.maximum(floor[stay], floor[go]))  # no merge sorts before its parts
        children.append(np.column_stack([node[stay], node[go]]))
        costs.append(floor[stay])
        node[stay], made = made + np.arange(len(stay)), made + len(stay)
        remains = np.ones(len(node), bool)
        remains[go] = False
        numbers = np.cumsum(remains) - 1
        numbers[go] = numbers[stay]
        linkage.merge(numbers)
        node, floor = node[remains], floor[remains]
    order = np.argsort(np.concatenate(costs), kind="stable")
    renamed = np.append(np.arange(leaves), leaves + np.argsort(order))
    return Merges(leaves, renamed[np.concatenate(children)[order]], np.concatenate(costs)[order])


def _pairs(partner: np.ndarray, cost: np.ndarray, sizes: np.ndarray, pace: float) -> tuple[np.ndarray, np.ndarray]:
    if cost.min() == np.inf:  # nothing is linked any more: the smallest go first
        smallest = np.argsort(sizes, kind="stable")[: 2 * max(1, len(sizes) // 8)]
        return smallest[0::2], smallest[1::2]
    groups, rank = np.arange(len(cost)), int(pace * (len(cost) - 1))
    is_due = (cost < np.inf) & (cost <= np.partition(cost, rank)[rank])
    stay = np.flatnonzero((partner[partner] == groups) & (groups < partner) & is_due)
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

    def merge(self, numbers: np.ndarray) -> None:
        sizes, merged = np.bincount(numbers, self.sizes), (np.bincount(numbers) > 1)[numbers]
        self._centers = self._groups.sums(self._centers, self.sizes / sizes[numbers], numbers)
        partner, cost = np.empty(len(sizes), np.int64), np.empty(len(sizes))
        # A merge brings nothing nearer, so a group whose partner is unchanged keeps it.
        partner[numbers], cost[numbers] = (
            np.where(merged | merged[self._partner], -1, numbers[self._partner]),
            self._cost,
        )
        self.sizes, self._partner, self._cost = sizes, partner, cost


class GraphLinkage:
    """Merges linked groups of a weighted graph, and sums their links.

    `adjacency` is square, dense or sparse, and may be directed. `cost(graph, a, b, between)` prices the pairs of groups
    a[i], b[i] whose links weigh between[i], both ways together. It is symmetric in a and b, and may read the arrays
    `within`, `sent`, `received` and `sizes` of this object.
    """

    def __init__(self, adjacency: Any, cost: Callable[..., np.ndarray], sizes: np.ndarray | None = None) -> None:
        links = sparse.csr_array(adjacency, dtype=np.float64)
        self.sent, self.received, self.within = links.sum(axis=1), links.sum(axis=0), np.zeros(links.shape[0])
        self.sizes = self.sent if sizes is None else sizes
        self._cost = cost
        both = (links + links.T).tocoo()
        self._set_links(both.row, both.col, both.data)

    def best_partners(self) -> tuple[np.ndarray, np.ndarray]:
        a, b, count = self._a, self._b, len(self.sizes)
        costs, least, partner = self._cost(self, a, b, self._between), np.full(count, np.inf), np.full(count, count - 1)
        np.minimum.at(least, a, costs)
        best = np.flatnonzero(costs == least[a])
        np.minimum.at(partner, a[best], b[best])
        return partner, least

    def merge(self, numbers: np.ndarray) -> None:
        self.sent, self.received, self.within, self.sizes = (
            np.bincount(numbers, values) for values in (self.sent, self.received, self.within, self.sizes)
        )
        self._set_links(numbers[self._a], numbers[self._b], self._between)

    def _set_links(self, a: np.ndarray, b: np.ndarray, between: np.ndarray) -> None:
        count, apart = len(self.sizes), a != b
        self.within += np.bincount(a[~apart], between[~apart], count) / 2
        links = sparse.csr_array((between[apart], (a[apart], b[apart])), shape=(count, count)).tocoo()
        self._a, self._b, self._between = links.row.astype(np.int64), links.col.astype(np.int64), links.data


def expected_weight(graph: GraphLinkage, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """What links between a and b would weigh if each group sent and received as much as it does, at random."""
    return (graph.sent[a] * graph.received[b] + graph.sent[b] * graph.received[a]) / graph.sent.sum()


def average_cost(graph: GraphLinkage, a: np.ndarray, b: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Average linkage against chance, which is reducible: 1 over the resolution at which a merge gains modularity."""
    return expected_weight(graph, a, b) / between
