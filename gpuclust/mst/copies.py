"""Rows that repeat so often that their copies make a cluster by themselves."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from gpuclust.backends import Array, Backend, to_host
from gpuclust.mst.neighbor_tree import NEIGHBORS, NeighborTree

_FEW_POINTS = 50
_NEARLY_ALL = 0.9
_ONE_STEP = 1.1  # of squared lengths, allowing for rounding


def standing_alone(neighbor_tree: NeighborTree, rows: int, min_cluster_size: int, backend: Backend) -> Array:
    """The few points that hold nearly all rows, or else those that hold more than all their neighbours."""
    copies = neighbor_tree.copies.astype(np.int64)
    most_copied = backend.xp.argsort(-copies, kind="stable")[:_FEW_POINTS]
    most_copied = most_copied[copies[most_copied] >= max(min_cluster_size, 2)]
    held = copies[most_copied]
    if int(held.sum()) >= _NEARLY_ALL * rows:
        return _peaks(most_copied, neighbor_tree, backend) if _is_rounded(neighbor_tree) else most_copied
    around = copies[neighbor_tree.lists.indices[most_copied]].sum(axis=1)
    return most_copied[held > around]


def _is_rounded(neighbor_tree: NeighborTree) -> bool:
    """Whether the points are steps of a measuring scale: most lie one step apart, and they thin out at the rim."""
    copies, squared = neighbor_tree.copies, neighbor_tree.forest.squared
    has_steps = len(squared) > 2 and neighbor_tree.usual_squared <= _ONE_STEP * float(squared[0])
    return has_steps and int(copies.min()) < (1 - _NEARLY_ALL) * int(copies.max())


def _peaks(most_copied: Array, neighbor_tree: NeighborTree, backend: Backend) -> Array:
    """Those of a few points, by descending copies, from which every walk to an earlier one sinks under half height."""
    points, held = to_host(most_copied), to_host(neighbor_tree.copies[most_copied])
    is_step = neighbor_tree.lists.squared[most_copied] <= _ONE_STEP * neighbor_tree.forest.squared[0]
    beside = to_host(backend.xp.where(is_step, neighbor_tree.lists.indices[most_copied], np.int32(-1)))
    adjacent = (beside[:, :, None] == points).any(axis=1)
    is_peak = held > NEIGHBORS  # fewer copies often halve by chance from one step to the next
    for rank in np.flatnonzero(is_peak):
        high = np.count_nonzero(2 * held >= held[rank])
        hill = connected_components(adjacent[:high, :high], directed=False)[1]
        is_peak[rank] = hill[rank] not in hill[:rank]
    return backend.arrays.asarray(points[is_peak & (is_peak.sum() > 1)])  # a lone peak would part from its own slopes
