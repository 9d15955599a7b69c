"""Specks: separate groups so many and small that lists drawn from one block of landmarks hold mostly strangers."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.ants.measures import squared_distances

FEWEST_MICRO_CLUSTERS = 160  # the ordinary levels find fewer, and at less cost
# The first stranger is this many times as far as the last mate. In many dimensions distances are much alike, so a
# narrow gap counts too if it is wider than the whole span of the next strangers.
_WIDE_GAP, _NARROW_GAP = 2, 1.04
_NEXT_STRANGERS = 16
_FEWEST_MATES = 3
_MOST_MATES = 256
_PROBES = 48
_SHARE_IN_MICRO_CLUSTERS = 0.75


def are_micro_clusters(points: np.ndarray, shuffled: np.ndarray) -> bool:
    """Whether most landmarks have a few close mates and then a gap, judging by the first of `shuffled`."""
    if len(points) <= max(FEWEST_MICRO_CLUSTERS * _FEWEST_MATES, _MOST_MATES):
        return False
    nearest = np.partition(squared_distances(points[shuffled[:_PROBES]], points), _MOST_MATES)[:, : _MOST_MATES + 1]
    mates = _count_mates(np.sort(nearest)[:, 1:])
    sizes = mates[mates < _MOST_MATES] + 1
    return (
        len(sizes) >= _SHARE_IN_MICRO_CLUSTERS * _PROBES and len(points) * np.mean(1 / sizes) >= FEWEST_MICRO_CLUSTERS
    )


def find_micro_clusters(points: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """Each landmark's micro_cluster, counted from 0. `lists` hold its nearest among all landmarks."""
    rows = np.arange(len(points))
    offsets = (points[known] - points for known in lists.T)
    squared = np.stack([np.einsum("ij,ij->i", offset, offset) for offset in offsets], axis=1)
    mates = _count_mates(squared)
    reaches = squared[rows, mates - 1]
    # The last before a gap may be strangers, so only the nearer half is trusted. With no gap, as many as is usual.
    trusted = np.maximum(np.where(mates < lists.shape[1], mates, np.median(mates)) // 2 + 1, _FEWEST_MATES)
    # A link must be short as seen from both ends, or a stray row would tie two micro-clusters together.
    starts, ranks = np.nonzero((np.arange(lists.shape[1]) < trusted[:, None]) & (squared <= reaches[lists]))
    links = sparse.csr_array((np.ones(len(starts)), (starts, lists[starts, ranks])), (len(rows), len(rows)))
    micro_clusters = connected_components(links, directed=False)[1]
    is_alone = np.bincount(micro_clusters)[micro_clusters] == 1
    return np.unique(np.where(is_alone, micro_clusters[lists[:, 0]], micro_clusters), return_inverse=True)[1]


def _count_mates(squared: np.ndarray) -> np.ndarray:
    """How many of each row's ascending distances come before their widest gap; all, if there is none."""
    inner, outer = squared[:, _FEWEST_MATES - 1 : -1], squared[:, _FEWEST_MATES:]
    ratios = outer / np.maximum(inner, 1)
    beyond = outer[:, np.minimum(np.arange(outer.shape[1]) + _NEXT_STRANGERS, outer.shape[1] - 1)]
    ratios *= ratios >= (beyond / np.maximum(outer, 1)).clip(_NARROW_GAP**2, _WIDE_GAP**2)
    return np.where(ratios.any(axis=1), ratios.argmax(axis=1) + _FEWEST_MATES, squared.shape[1])
