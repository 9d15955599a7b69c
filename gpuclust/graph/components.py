"""Connected components of a list of edges."""

import numpy as np

from gpuclust.backends import Array, Backend


def large_components(edges: Array, weights: Array, min_weight: int, backend: Backend) -> tuple[Array, Array]:
    """The components whose points' integer `weights` sum to `min_weight` or more.

    Returns (the lowest point of each, ascending; each point's int32 number among them, or -1).
    """
    xp = backend.xp
    lowest = backend.trees.lowest_connected(edges, len(weights))
    totals = xp.zeros(len(lowest), np.int64)
    backend.arrays.add_at(totals, lowest, weights)
    is_kept = totals >= min_weight
    return xp.flatnonzero(is_kept), xp.where(is_kept, xp.cumsum(is_kept, dtype=np.int32) - 1, np.int32(-1))[lowest]
