"""Launchers of forest/boruvka.cu."""

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.queries import lists_struct
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.boruvka import Edges
from gpuclust.backends.protocol.search import Components, Neighbors

LIGHTEST_LISTED = Kernel("forest/boruvka.cu", "lightest_listed")
LEAST_WEIGHTS = Kernel("forest/boruvka.cu", "least_weights")
LEAST_ENDS = Kernel("forest/boruvka.cu", "least_ends")
UNPACK_ENDS = Kernel("forest/boruvka.cu", "unpack_ends")
JUMP_TO_ROOTS = Kernel("forest/boruvka.cu", "jump_to_roots")


def lightest_listed(lists: Neighbors, membership: Components, rows: Array) -> Edges:
    count = len(rows)
    partners, weights = cp.empty(count, np.int32), cp.empty(count)
    LIGHTEST_LISTED[()].each(
        count, lists_struct(lists), membership.component, membership.core, rows, np.int32(count), partners, weights
    )
    return Edges(rows, partners, weights)


def best_edges(edges: Edges, component: Array, count: int) -> Edges:
    size = len(edges.row)
    best = Edges(cp.empty(count, np.int32), cp.empty(count, np.int32), cp.full(count, np.inf))
    ends = cp.full(count, -1, np.int64).view(np.uint64)
    LEAST_WEIGHTS[()].each(size, edges.row, edges.weight, np.int64(size), component, best.weight)
    LEAST_ENDS[()].each(size, edges.row, edges.partner, edges.weight, np.int64(size), component, best.weight, ends)
    UNPACK_ENDS[()].each(count, ends, np.int32(count), best.row, best.partner)
    return best


def merge(target: Array) -> Array:
    roots = target.copy()
    JUMP_TO_ROOTS[()].each(len(roots), roots, np.int32(len(roots)))
    return roots
