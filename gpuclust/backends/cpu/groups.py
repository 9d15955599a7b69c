"""Sums by label as a sparse product, and Ward's partners from a dense one."""

import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.threads import map_blocks, run_blocks, spans
from gpuclust.backends.protocol import Array

_VALUES_AT_ONCE = 1 << 18


def sums(rows: Array, weights: np.ndarray, labels: np.ndarray) -> Array:
    table = sparse.csc_array((weights, labels, np.arange(len(labels) + 1)))
    if rows.dtype == np.float64:
        return table @ rows
    return np.hstack(list(map_blocks(lambda some: table @ rows[:, some], spans(rows.shape[1], 32))))  # SciPy widens


def ward_partners(centers: Array, mass: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths, lightness = np.vecdot(centers, centers), 1 / mass
    partners, least = np.empty(len(queries), np.int64), np.empty(len(queries))

    def search(span: slice) -> None:
        some = queries[span]
        costs = -2 * centers[some] @ centers.T
        costs += lengths
        costs += lengths[some, None]
        costs /= lightness + lightness[some, None]
        costs[np.arange(len(some)), some] = np.inf
        partners[span] = found = costs.argmin(axis=1)
        offsets = centers[some] - centers[found]
        least[span] = np.vecdot(offsets, offsets) / (lightness[some] + lightness[found])

    run_blocks(search, spans(len(queries), _VALUES_AT_ONCE // max(centers.shape)))
    return partners, np.where(partners == queries, np.inf, least)
