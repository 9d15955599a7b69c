"""Flagging rows that are far sparser than the rest of their own cluster."""

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.geometry.neighbors import core_distances
from gpuclust.graph.components import large_components
from gpuclust.mst.graph import estimate_dimension
from gpuclust.mst.neighbor_tree import NEIGHBORS, NeighborTree

_FENCE = 3  # in interquartile ranges: Tukey's "far out"
# Where a rounded column or a grid evens the distances out, the quartiles alone would flag the rim. So an outlier
# is also this many times sparser than the upper quartile, and farther than a grid's next step, at sqrt(2).
_LEAST_SPARSITY = 100
_LEAST_RATIO = 1.5
_LOW_BITS = (1 << 32) - 1


def flag_outliers(
    labels: Array, count: int, neighbor_tree: NeighborTree, min_size: int, backend: Backend, is_far: Array | None = None
) -> Array:
    """`labels`, with -1 past the upper fence of log(core distance) in the cluster. Zeros and `is_far` set no fence.

    A row's core distance reaches `min_size` others, so a group too small to be a cluster cannot hide its rows.
    """
    xp = backend.xp
    if not neighbor_tree.lists.indices.size:
        return labels
    core = core_distances(neighbor_tree.lists, neighbor_tree.copies, min_size + 1, backend)
    # One sort for all clusters: the label, then the leading half of the core's bits, which order as the core does.
    counted = core if is_far is None else xp.where(is_far, 0.0, core)
    keys = xp.sort(labels.astype(np.int64) << 32 | counted.view(np.int64) >> 32)
    bounds = np.arange(count, dtype=np.int64) << 32
    first, end = to_host(xp.searchsorted(keys, backend.arrays.asarray(np.stack([bounds + 1, bounds + _LOW_BITS]))))
    last = np.maximum(end - first - 1, 0)
    places = np.minimum(np.stack([first + last // 4, first + last - last // 4]), len(core) - 1)
    quartiles = (to_host(keys[backend.arrays.asarray(places)]) << 32).view(np.float64)
    lower, upper = np.log(np.maximum(quartiles, 1e-300))
    least_ratio = max(_LEAST_RATIO, _LEAST_SPARSITY ** (1 / estimate_dimension(neighbor_tree, backend)))
    fence = upper + np.maximum(_FENCE * (upper - lower), 2 * np.log(least_ratio))  # cores are squared
    fence = np.where(end > first, np.exp(np.minimum(fence, 700)), np.inf)
    return xp.where(core > backend.arrays.asarray(fence)[labels], np.int32(-1), labels)


def far_outliers(neighbor_tree: NeighborTree, min_size: int, backend: Backend) -> Array:
    """(m,) bool: outliers among all rows, in groups too small to fill a neighbour list."""
    edges, copies = neighbor_tree.forest.edges, neighbor_tree.copies
    is_far = flag_outliers(backend.xp.zeros(len(copies), np.int32), 1, neighbor_tree, min_size, backend) < 0
    among_far = edges[is_far[edges[:, 0]] & is_far[edges[:, 1]]]
    return is_far & (large_components(among_far, copies, NEIGHBORS + 1, backend)[1] < 0)
