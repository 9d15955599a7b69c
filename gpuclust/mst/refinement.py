"""Moving whole pieces between clusters, on the host. Where clusters overlap, cuts and joins both misplace some."""

import numpy as np
from scipy import sparse

from gpuclust.mst.merging import PieceGraph

# Each move weighs every piece against every cluster. Past this count, most clusters have too few pieces to trade.
_MOST_CLUSTERS = 24
_MOST_MOVES = 64
_LEAST_GAIN = 1e-9


def refine_normalised_cut(graph: PieceGraph, cluster: np.ndarray) -> np.ndarray:
    """Each piece's cluster after moves that lower the normalised cut, best first. No cluster is emptied."""
    count, pieces = int(cluster.max()) + 1, np.arange(len(cluster))
    if count > _MOST_CLUSTERS:
        return cluster
    links = sparse.csr_array((graph.cut, (graph.first, graph.second)), shape=(len(pieces), len(pieces)))
    links += links.T
    volume, cluster = graph.assoc + links.sum(axis=1), cluster.copy()
    for _ in range(_MOST_MOVES):
        to_cluster = links @ np.eye(count)[cluster]
        to_own = to_cluster[pieces, cluster]
        # The normalised cut falls as the share of each cluster's volume that stays within it rises.
        within, total = np.bincount(cluster, graph.assoc + to_own), np.bincount(cluster, volume)
        share = within / total
        joining = (within + 2 * to_cluster + graph.assoc[:, None]) / (total + volume[:, None]) - share
        leaving = (within[cluster] - 2 * to_own - graph.assoc) / np.maximum(total[cluster] - volume, 1) - share[cluster]
        is_allowed = (to_cluster > 0) & (np.bincount(cluster)[cluster] > 1)[:, None]
        is_allowed[pieces, cluster] = False
        gains = np.where(is_allowed, joining + leaving[:, None], 0)
        piece, target = np.unravel_index(gains.argmax(), gains.shape)
        if gains[piece, target] < _LEAST_GAIN:
            break
        cluster[piece] = target
    return cluster
