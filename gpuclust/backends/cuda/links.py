"""Launchers of forest/contraction.cu and forest/refinement.cu."""

import cupy as cp
import numpy as np
from scipy import sparse

from gpuclust.backends.cuda.launch import Kernel, Struct
from gpuclust.backends.protocol.links import LEAST_GAIN, Links

CONTRACT_LINKS = Kernel("forest/contraction.cu", "contract_links")
READ_LINKS = Kernel("forest/contraction.cu", "read_links")
TOTAL_CLUSTERS = Kernel("forest/refinement.cu", "total_clusters")
OFFER_MOVES = Kernel("forest/refinement.cu", "offer_moves")
MAKE_MOVES = Kernel("forest/refinement.cu", "make_moves")

_WARP, _THREADS = 32, 128
_ROUNDS_BETWEEN_WAITS = 8


def contract(links: Links, numbers: np.ndarray) -> tuple[Links, np.ndarray]:
    size, bits = len(links.weights), len(links.weights).bit_length() + 1
    table, cells = cp.zeros((1 << bits, 2), np.uint64), cp.empty(size, np.int64)
    counts = cp.zeros(numbers.max() + 2, np.uint64)
    given = links.first, links.second, links.weights, np.int64(size), cp.asarray(numbers.astype(np.int32))
    CONTRACT_LINKS[()].each(size, *given, table, np.int32(bits), cells, counts)
    on_host = counts.get()
    left = int(on_host[0])
    found = Links(cp.empty(left, np.int64), cp.empty(left, np.int64), cp.empty(left))
    READ_LINKS[()].each(left, table, cells, np.int64(left), found.first, found.second, found.weights)
    return found, on_host[1:].astype(np.float64)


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
