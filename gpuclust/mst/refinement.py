"""Moving whole pieces between clusters, on the host. Where clusters overlap, cuts and joins both misplace some."""

import numpy as np

from gpuclust.mst.merging import PieceGraph

_ROUNDING = 1e-9


def refine_normalised_cut(graph: PieceGraph, cluster: np.ndarray) -> np.ndarray:
    """Each piece's cluster once no move lowers the normalised cut. No cluster is emptied.

    A round makes each move that is the best for both of its clusters. Those share no cluster, so their gains add up.
    """
    count, volume, cluster = int(cluster.max()) + 1, graph.volume, cluster.copy()
    while True:
        reached = cluster[graph.second]
        stays = cluster[graph.first] == reached
        to_own = np.bincount(graph.first[stays], graph.cut[stays], len(cluster))
        moves, move_of_link = np.unique((graph.first.astype(np.int64) * count + reached)[~stays], return_inverse=True)
        piece, target = np.divmod(moves, count)
        source, to_target = cluster[piece], np.bincount(move_of_link, graph.cut[~stays])
        # The normalised cut falls as the share of each cluster's volume that stays within it rises.
        within, total = np.bincount(cluster, graph.assoc + to_own), np.bincount(cluster, volume)
        share, own, size = within / total, graph.assoc[piece], volume[piece]
        joining = (within[target] + 2 * to_target + own) / (total[target] + size) - share[target]
        leaving = (within[source] - 2 * to_own[piece] - own) / np.maximum(total[source] - size, 1) - share[source]
        gains = (joining + leaving) * (np.bincount(cluster)[source] > 1)
        good = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > _ROUNDING)]
        if not good.size:
            return cluster
        best, ranks, ends = np.full(count, len(good)), np.arange(len(good)), (source[good], target[good])
        for end in ends:
            np.minimum.at(best, end, ranks)
        made = good[(best[ends[0]] == ranks) & (best[ends[1]] == ranks)]
        cluster[piece[made]] = target[made]
