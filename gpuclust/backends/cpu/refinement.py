"""Each labelling by itself, with a sparse product for each round."""

import numpy as np
from scipy import sparse

from gpuclust.backends.protocol.refinement import LEAST_GAIN


def refine(links: sparse.csr_array, assoc: np.ndarray, labellings: np.ndarray, rounds: int) -> np.ndarray:
    refined, volume = labellings.copy(), assoc + links.sum(axis=1)
    for cluster in refined:
        for _ in range(rounds):
            pieces, targets = _best_moves(links, assoc, volume, cluster)
            if not pieces.size:
                break
            cluster[pieces] = targets
    return refined


def _best_moves(
    links: sparse.csr_array, assoc: np.ndarray, volume: np.ndarray, cluster: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.arange(len(cluster) + 1, dtype=np.int32)
    to_clusters = links @ sparse.csr_array((np.ones(len(cluster)), cluster, numbers))
    degrees, target, to_target = np.diff(to_clusters.indptr), to_clusters.indices.astype(np.intp), to_clusters.data
    piece, source = np.arange(len(cluster)).repeat(degrees), cluster.repeat(degrees)
    at_home, to_own = np.flatnonzero(source == target), np.zeros(len(cluster))
    to_own[piece[at_home]] = to_target[at_home]
    within, total = np.bincount(cluster, assoc + to_own), np.bincount(cluster, volume)
    share = within / total
    leaving = (within[cluster] - 2 * to_own - assoc) / np.maximum(total[cluster] - volume, 1) - share[cluster]
    leaving[np.bincount(cluster)[cluster] == 1] = -np.inf
    joined = (within[target] + 2 * to_target + assoc.repeat(degrees)) / (total[target] + volume.repeat(degrees))
    gains = joined - share[target] + leaving.repeat(degrees)
    gains[at_home] = 0
    good = np.flatnonzero(gains > LEAST_GAIN)
    good = good[np.lexsort((target[good], piece[good], -gains[good].astype(np.float32)))]
    best, ranks, ends = np.full(len(total), len(good)), np.arange(len(good)), (source[good], target[good])
    for end in ends:
        np.minimum.at(best, end, ranks)
    made = good[(best[ends[0]] == ranks) & (best[ends[1]] == ranks)]
    return piece[made], target[made]
