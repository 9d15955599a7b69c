"""Latent semantic analysis: a vector for each term, from the terms that it occurs with."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from gpuclust import progress
from gpuclust.core.svd import singular_directions

_POWER_STEPS = 5


def term_vectors(weights: sparse.csr_matrix, count: int) -> np.ndarray:
    """(terms, at most `count`) float32 unit rows of V S², where `weights` = U S Vᵀ.

    A row of V S² is the term's row of the co-occurrence matrix V S² Vᵀ, in the basis V. With the plain rows of V,
    a short text lies where its commonest word does, and texts clump by word and not by topic.
    """
    with progress.task("Finding themes", _POWER_STEPS) as advance:
        directions = singular_directions(weights, count, _POWER_STEPS, advance)
    energies = np.square(weights @ directions).sum(axis=0, dtype=np.float64)
    return normalize(directions * energies).astype(np.float32)
