"""Latent semantic analysis on all cores. Fixed row blocks make the bits the same on any number of them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gpuclust import progress
from gpuclust.backends.cpu.threads import map_blocks

_BLOCK_ROWS = 4096
_OVERSAMPLING = 16
_POWER_STEPS = 5
_NEGLIGIBLE = 1e-11  # share of the top eigenvalue below which a direction is float32 rounding


def latent_directions(weights: sparse.csr_matrix, count: int) -> np.ndarray:
    """(terms, at most `count`) float32: the leading right singular vectors, by subspace iteration."""
    by_term = weights.T.tocsr()
    width = min(count + _OVERSAMPLING, *weights.shape)
    documents = np.random.default_rng(0).standard_normal((weights.shape[0], width), np.float32)
    with progress.task("Finding themes", _POWER_STEPS) as advance:
        for _ in range(_POWER_STEPS):
            documents = _orthonormal(_product(weights, _product(by_term, documents)))
            advance(1)
    return np.ascontiguousarray(_orthonormal(_product(by_term, documents))[:, :count])


def _product(left: np.ndarray | sparse.csr_matrix, right: np.ndarray) -> np.ndarray:
    blocks = _by_blocks(lambda rows: (left[rows] @ right).astype(np.float32, copy=False), left.shape[0])
    return np.concatenate(blocks)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """The left singular vectors of `columns`, strongest first."""

    def gram(rows: slice) -> np.ndarray:
        block = columns[rows].astype(np.float64)
        return block.T @ block

    [(values, vectors)] = map_blocks(np.linalg.eigh, [sum(_by_blocks(gram, len(columns)))])
    kept = np.flatnonzero(values > _NEGLIGIBLE * values[-1])[::-1]
    return _product(columns, vectors[:, kept] / np.sqrt(values[kept]))


def _by_blocks(work: Callable[[slice], np.ndarray], rows: int) -> list[np.ndarray]:
    return list(map_blocks(work, (slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS))))
