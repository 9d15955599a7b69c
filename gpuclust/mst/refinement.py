"""Moving whole pieces between clusters, on the host. Where clusters overlap, cuts and joins both misplace some."""

import numpy as np

from gpuclust.mst.merging import PieceGraph

# Each move weighs every piece against every cluster. Past this count, most clusters have too few pieces to spare one.
_MOST_CLUSTERS = 24
_MOST_MOVES = 64
_ROUNDING = 1e-9


def refine_normalised_cut(graph: PieceGraph, cluster: np.ndarray) -> np.ndarray:
    """Each piece's cluster after moves that lower the normalised cut, best first. No cluster is emptied."""
    count, pieces = int(cluster.max()) + 1, np.arange(len(cluster))
    if count > _MOST_CLUSTERS:
        return cluster
    links, volume, cluster = graph.links, graph.volume, cluster.copy()
    to_cluster = np.ascontiguousarray((links @ np.eye(count)[cluster]).T)
    for _ in range(_MOST_MOVES):
        to_own = to_cluster[cluster, pieces]
        # The normalised cut falls as the share of each cluster's volume that stays within it rises.
        within, total = np.bincount(cluster, graph.assoc + to_own), np.bincount(cluster, volume)
        share = within / total
        joining = (within[:, None] + 2 * to_cluster + graph.assoc) / (total[:, None] + volume) - share[:, None]
        leaving = (within[cluster] - 2 * to_own - graph.assoc) / np.maximum(total[cluster] - volume, 1) - share[cluster]
        gains = (joining + leaving) * ((to_cluster > 0) & (np.bincount(cluster)[cluster] > 1))
        gains[cluster, pieces] = 0
        target, piece = np.unravel_index(gains.argmax(), gains.shape)
        if gains[target, piece] < _ROUNDING:
            break
        own = slice(*links.indptr[piece : piece + 2])
        to_cluster[cluster[piece], links.indices[own]] -= links.data[own]
        to_cluster[target, links.indices[own]] += links.data[own]
        cluster[piece] = target
    return cluster
