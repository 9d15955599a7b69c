"""The weighted neighbour graph on which min-max cuts are measured."""

import math

import numpy as np

from gpuclust.backends import Array, Backend
from gpuclust.backends.protocol.trees import Graph, Rooted, Similarity
from gpuclust.mst.copies import standing_alone
from gpuclust.mst.neighbor_tree import NEIGHBORS, NeighborTree

# Density is read at the last neighbour, the wide distance, where it is steady. A gap shows against a near one.
NEAR_RANK = 3
_RATIO_UNIT = 2.0**24  # sums in fixed point have no order
_TINY = 1e-300
_MOST_CROWDING = 16.0
# The links of a row weigh under 2**15 units from both ends, so all sums stay under 2**62.
_UNIT_BITS_WITH_ROWS = 47
_MOST_UNIT_BITS = 30
_OWN_WEIGHT = 1 << 52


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
        alone = standing_alone(neighbor_tree, rows, min_cluster_size, backend)
        graph.neighbors[alone, NEIGHBORS - 1], graph.weights[alone, NEIGHBORS - 1] = alone, _OWN_WEIGHT
    return graph


def _at_rank(neighbor_tree: NeighborTree, rank: int) -> Array:
    squared = neighbor_tree.lists.squared
    return squared[:, min(rank, squared.shape[1]) - 1]
