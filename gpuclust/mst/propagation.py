"""Smoothing borders: each point takes the label that weighs most among its links."""

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.trees import Graph

_ROUNDS = 4


def label_totals(labels: Array, count: int, values: Array, backend: Backend) -> np.ndarray:
    """(count,) the sum of the integer `values` under each label, on the host."""
    totals = backend.xp.zeros(count + 1, np.int64)
    backend.arrays.add_at(totals, labels + 1, values)
    return to_host(totals)[1:]


def propagate_labels(
    graph: Graph, labels: Array, count: int, copies: Array, min_size: int, backend: Backend
) -> tuple[Array, np.ndarray]:
    """The new labels, and their sizes. A group that would fall under `min_size` rows keeps the points that it had."""
    elected = labels
    for _ in range(_ROUNDS):
        elected = backend.trees.vote(graph, elected)
    is_restored = np.zeros(count + 1, bool)
    while True:
        sizes = label_totals(elected, count, copies, backend)
        shrunk = np.flatnonzero((sizes < min_size) & ~is_restored[:count])
        if not shrunk.size:
            return elected, sizes
        is_restored[shrunk] = True
        elected = backend.xp.where(backend.arrays.asarray(is_restored)[labels], labels, elected)
