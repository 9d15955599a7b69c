"""Moving whole pieces between clusters, on the host. Where clusters overlap, cuts and joins both misplace some."""

import numpy as np
from scipy import sparse

from gpuclust.mst.merging import PieceGraph

_MOST_ROUNDS = 64
_ROUNDING = 1e-9


def refine_normalised_cut(graph: PieceGraph, cluster: np.ndarray) -> np.ndarray:
    """Each piece's cluster after moves that lower the normalised cut, best first. No cluster is emptied."""
    pieces, count = len(cluster), int(cluster.max()) + 1
    volume, cluster = graph.volume, cluster.copy()
    for _ in range(_MOST_ROUNDS):
        reached = cluster[graph.second]
        apart = cluster[graph.first] != reached
        to_own = np.bincount(graph.first[~apart], graph.cut[~apart], pieces)
        moves = sparse.csr_array((graph.cut[apart], (graph.first[apart], reached[apart])), (pieces, count)).tocoo()
        piece, source, target = moves.row, cluster[moves.row], moves.col
        # The normalised cut falls as the share of each cluster's volume that stays within it rises.
        within, total = np.bincount(cluster, graph.assoc + to_own), np.bincount(cluster, volume)
        joined = (within[target] + 2 * moves.data + graph.assoc[piece]) / (total[target] + volume[piece])
        left = (within[source] - 2 * to_own[piece] - graph.assoc[piece]) / np.maximum(total[source] - volume[piece], 1)
        gains = joined + left - (within / total)[source] - (within / total)[target]
        good = np.flatnonzero((gains > _ROUNDING) & (np.bincount(cluster)[source] > 1))
        if not good.size:
            break
        # Moves that share no cluster do not change each other's gains, so each cluster takes part in its best one.
        good, turns, first_turn = (
            good[np.argsort(-gains[good], kind="stable")],
            np.arange(len(good)),
            np.full(count, len(good)),
        )
        for side in (source, target):
            np.minimum.at(first_turn, side[good], turns)
        made = good[(first_turn[source[good]] == turns) & (first_turn[target[good]] == turns)]
        cluster[piece[made]] = target[made]
    return cluster
