"""Lists for a spanning tree need not reach as far as the k-th neighbour.

If listed edges of at most h lead from a row to some root, any component that holds the row and not the root has an
edge of at most h. So Borůvka's rounds never ask what lies beyond h. A wrong h would only cost them a search.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.backends.protocol.search import Neighbors

_LEVELS = 24
_NEIGHBORS_FOLLOWED = 6


def cut_at_bottlenecks(lists: Neighbors) -> None:
    """Replace the entries from each row's bottleneck on with the row itself, at that distance."""
    n = len(lists.indices)
    squared, partners = lists.squared[:, :_NEIGHBORS_FOLLOWED], lists.indices[:, :_NEIGHBORS_FOLLOWED]
    rows = np.broadcast_to(np.arange(n, dtype=np.int32)[:, None], partners.shape)
    levels = np.quantile(squared[:, 0], np.linspace(0, 1, _LEVELS + 1)[1:], method="lower")
    # From the finest level up, each level's components are made of those of the last.
    components = [np.arange(n)]
    for below, level in zip([-1, *levels[:-1]], levels, strict=True):
        is_new = (below < squared) & (squared <= level)
        ends = components[-1].take(rows[is_new]), components[-1].take(partners[is_new])
        graph = sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape=(n, n))
        components.append(connected_components(graph, directed=False)[1].take(components[-1]))
    # The root lies in the largest component, in the largest of its parts, and so on.
    bottlenecks, joined = np.full((n, 1), np.inf), np.arange(n)
    for level in levels[::-1]:
        component = components.pop().take(joined)
        joined = joined[component == np.bincount(component).argmax()]
        bottlenecks[joined] = np.nextafter(level, np.inf)
    np.copyto(lists.indices, rows[:, :1], where=lists.squared >= bottlenecks)
    np.minimum(lists.squared, bottlenecks, out=lists.squared)
