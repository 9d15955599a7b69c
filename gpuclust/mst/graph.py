"""The weighted neighbour graph on which min-max cuts are measured."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.trees import Graph, Rooted, Similarity
from gpuclust.mst.neighbor_tree import NEIGHBORS, NeighborTree

# Density is read at the last neighbour, the wide distance, where it is steady. A gap shows against a near one.
NEAR_RANK = 3
_RATIO_UNIT = 2.0**24  # sums in fixed point have no order
_TINY = 1e-300
_MOST_CROWDING = 16.0
# The links of a row weigh under 2**15 units from both ends, so all sums stay under 2**62.
_UNIT_BITS_WITH_ROWS = 47
_MOST_UNIT_BITS = 30
# A point's copies are a cluster by themselves where a few points hold nearly all rows, or where one of those few holds
# its share of the rows and more than all its neighbours.
_FEW_POINTS = 50
_NEARLY_ALL = 0.9
_OWN_WEIGHT = 1 << 52
_ONE_STEP = 1.1  # of squared lengths, allowing for rounding


def near_distances(neighbor_tree: NeighborTree, backend: Backend) -> Array:
    return backend.xp.sqrt(_at_rank(neighbor_tree, NEAR_RANK))


def estimate_dimension(neighbor_tree: NeighborTree, backend: Backend) -> float:
    """That in which balls that hold the near and the wide neighbours have radii in their mean ratio; at least 1."""
    ratios = _at_rank(neighbor_tree, NEAR_RANK) / backend.xp.maximum(_at_rank(neighbor_tree, NEIGHBORS), _TINY)
    total = int((backend.xp.sqrt(ratios) * _RATIO_UNIT).astype(np.int64).sum())
    mean, on_a_line = min(total / len(ratios), _RATIO_UNIT - 1) / _RATIO_UNIT, NEAR_RANK / NEIGHBORS
    return math.log(on_a_line) / math.log(max(mean, on_a_line))


def neighbor_graph(
    neighbor_tree: NeighborTree, rooted: Rooted, rows: int, min_cluster_size: int, backend: Backend
) -> Graph:
    """Links weigh less where rows are sparse, and where they are long for the spacing at their ends."""
    xp = backend.xp
    wide = xp.maximum(_at_rank(neighbor_tree, NEIGHBORS), _TINY)
    similarity = Similarity(
        wide=wide,
        near=near_distances(neighbor_tree, backend),
        mass=xp.minimum(neighbor_tree.copies, NEIGHBORS).astype(np.float64),
        typical=float(xp.sort(wide)[len(wide) // 2]),
        crowding_range=(0.0, _MOST_CROWDING),
        unit=2.0 ** min(_MOST_UNIT_BITS, _UNIT_BITS_WITH_ROWS - rows.bit_length()),
        limit=neighbor_tree.limit,
    )
    graph = backend.trees.link(
        neighbor_tree.lists, rooted.parent, neighbor_tree.forest.squared[rooted.edge], similarity
    )
    if rows > len(wide):
        alone = _standing_alone(neighbor_tree, rows, min_cluster_size, backend)
        graph.neighbors[alone, NEIGHBORS - 1], graph.weights[alone, NEIGHBORS - 1] = alone, _OWN_WEIGHT
    return graph


def _at_rank(neighbor_tree: NeighborTree, rank: int) -> Array:
    squared = neighbor_tree.lists.squared
    return squared[:, min(rank, squared.shape[1]) - 1]


def _standing_alone(neighbor_tree: NeighborTree, rows: int, min_cluster_size: int, backend: Backend) -> Array:
    """The points whose copies make a cluster by themselves."""
    copies = neighbor_tree.copies.astype(np.int64)
    most_copied = backend.xp.argsort(-copies, kind="stable")[:_FEW_POINTS]
    most_copied = most_copied[copies[most_copied] >= max(min_cluster_size, 2)]
    held = copies[most_copied]
    if int(held.sum()) >= _NEARLY_ALL * rows:
        return _peaks(most_copied, neighbor_tree, backend) if _is_rounded(neighbor_tree) else most_copied
    around = copies[neighbor_tree.lists.indices[most_copied]].sum(axis=1)
    return most_copied[(held * _FEW_POINTS >= rows) & (held > around)]


def _is_rounded(neighbor_tree: NeighborTree) -> bool:
    """Whether the points are steps of a measuring scale: most lie one step apart, and they thin out at the rim."""
    copies, squared = neighbor_tree.copies, neighbor_tree.forest.squared
    has_steps = len(squared) > 2 and float(squared[3 * len(squared) // 4]) <= _ONE_STEP * float(squared[0])
    return has_steps and int(copies.min()) < (1 - _NEARLY_ALL) * int(copies.max())


def _peaks(most_copied: Array, neighbor_tree: NeighborTree, backend: Backend) -> Array:
    """Those of a few points, by descending copies, from which every walk to an earlier one sinks under half height."""
    points, held = to_host(most_copied), to_host(neighbor_tree.copies[most_copied])
    is_step = neighbor_tree.lists.squared[most_copied] <= _ONE_STEP * neighbor_tree.forest.squared[0]
    beside = to_host(backend.xp.where(is_step, neighbor_tree.lists.indices[most_copied], np.int32(-1)))
    adjacent = (beside[:, :, None] == points).any(axis=1)
    is_peak = held >= _FEW_POINTS  # fewer copies often halve by chance from one step to the next
    for rank in np.flatnonzero(is_peak):
        high = np.count_nonzero(2 * held >= held[rank])
        hill = connected_components(adjacent[:high, :high], directed=False)[1]
        is_peak[rank] = hill[rank] not in hill[:rank]
    return backend.arrays.asarray(points[is_peak & (is_peak.sum() > 1)])  # a lone peak would part from its own slopes
