"""Moving whole pieces between clusters, on the host. Where clusters overlap, cuts and joins both misplace some."""

import numpy as np
from scipy import sparse

from gpuclust.mst.merging import PieceGraph

_ROUNDING = 1e-9
_MOST_ROUNDS = 48  # groups settle sooner; in one cloud, borders can drift for hundreds


def refine_normalised_cut(graph: PieceGraph, cluster: np.ndarray) -> np.ndarray:
    """Each piece's cluster after moves that lower the normalised cut. No cluster is emptied.

    A round makes each move that is the best for both of its clusters. Those share no cluster, so their gains add up.
    """
    count, volume, cluster = int(cluster.max()) + 1, graph.volume, cluster.copy()
    for _ in range(_MOST_ROUNDS):
        members = sparse.csr_array((np.ones(len(cluster)), cluster, np.arange(len(cluster) + 1)))
        to_clusters = (graph.links @ members).tocoo()
        (piece, target), to_target = to_clusters.coords, to_clusters.data
        source = cluster[piece]
        to_own = np.bincount(piece, to_target * (source == target), len(cluster))
        # The normalised cut falls as the share of each cluster's volume that stays within it rises.
        within, total = np.bincount(cluster, graph.assoc + to_own), np.bincount(cluster, volume)
        share, own, size = within / total, graph.assoc[piece], volume[piece]
        joining = (within[target] + 2 * to_target + own) / (total[target] + size) - share[target]
        leaving = (within[source] - 2 * to_own[piece] - own) / np.maximum(total[source] - size, 1) - share[source]
        gains = (joining + leaving) * ((source != target) & (np.bincount(cluster)[source] > 1))
        good = np.flatnonzero(gains > _ROUNDING)
        if not good.size:
            break
        good = good[np.lexsort((target[good], piece[good], -gains[good]))]
        best, ranks, ends = np.full(count, len(good)), np.arange(len(good)), (source[good], target[good])
        for end in ends:
            np.minimum.at(best, end, ranks)
        made = good[(best[ends[0]] == ranks) & (best[ends[1]] == ranks)]
        cluster[piece[made]] = target[made]
    return cluster
