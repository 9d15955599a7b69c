"""The launcher of forest/refinement.cu."""

import cupy as cp
import numpy as np
from scipy import sparse

from gpuclust.backends.cuda.launch import Kernel, Struct
from gpuclust.backends.protocol.refinement import LEAST_GAIN

TOTAL_CLUSTERS = Kernel("forest/refinement.cu", "total_clusters")
OFFER_MOVES = Kernel("forest/refinement.cu", "offer_moves")
MAKE_MOVES = Kernel("forest/refinement.cu", "make_moves")

_WARP, _THREADS = 32, 128
_ROUNDS_BETWEEN_WAITS = 8


def refine(links: sparse.csr_array, assoc: np.ndarray, labellings: np.ndarray, rounds: int) -> np.ndarray:
    wholes = (links.indptr, links.data, assoc, assoc + links.sum(axis=1))
    graph = Struct(cp.asarray(links.indices.astype(np.int32)), *(cp.asarray(each.astype(np.int64)) for each in wholes))
    cluster, size = cp.asarray(labellings, order="C"), labellings.size
    totals, busy_until = cp.empty((size, 4), np.int64), cp.zeros(len(labellings), np.int32)
    state = Struct(graph, cluster, totals, cp.empty((size, 3), np.int64), busy_until, *map(np.int32, labellings.shape))
    for number in map(np.int32, range(rounds)):
        totals.fill(0)
        TOTAL_CLUSTERS[()].each(_WARP * size, state, number)
        OFFER_MOVES[()].each(_WARP * size, state, number, np.float64(LEAST_GAIN), threads=_THREADS)
        MAKE_MOVES[()].each(size, state, number)
        if number % _ROUNDS_BETWEEN_WAITS == 1 and busy_until.get().max() <= number:
            break
    return cluster.get()
