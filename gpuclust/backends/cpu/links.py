"""Contraction by sorting, and moves from a sparse product for each labelling and round."""

import numpy as np
from scipy import sparse

from gpuclust.backends.protocol.links import LEAST_GAIN, Links


def contract(links: Links, numbers: np.ndarray) -> tuple[Links, np.ndarray]:
    a, b = (numbers.astype(np.int64, copy=False).take(ends) for ends in (links.first, links.second))
    keys = np.minimum(a, b) << 32 | np.maximum(a, b)
    order = np.argsort(keys, kind="stable")  # which is quick where few links have moved
    keys = keys.take(order)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    keys, weights = keys.take(starts), np.add.reduceat(links.weights.take(order), starts)
    first, second, within = keys >> 32, keys & 0xFFFFFFFF, np.zeros(numbers.max() + 1)
    is_apart = first != second
    within[first[~is_apart]] = weights[~is_apart]
    return Links(first[is_apart], second[is_apart], weights[is_apart]), within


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
