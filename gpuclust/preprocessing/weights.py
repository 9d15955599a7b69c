"""The weight of flags, categories and other columns of few values.

At full weight each step of such a column is a gap, and every combination of them would become a cluster.
"""

import numpy as np
from scipy.special import chdtri

from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows
from gpuclust.geometry.api import nearest_neighbors

_MAX_COMPARED = 2_000  # columns; more keep their weight
_NEIGHBOR_ROWS = 4_000
_STEP_SHARE = 0.6  # of the distance to the eighth neighbour
_LEAST_WEIGHT = 2.0**-12


def step_weights(features: np.ndarray, steps: np.ndarray, owners: np.ndarray, rows: int) -> np.ndarray:
    """The weight of each column of `features`, a sample of `rows` rows. `steps` are 0 for continuous columns.

    A column keeps its weight as far as it depends on another stepped one, and in full once that explains half of its
    variance. Otherwise its step is cut to less than the distance between neighbouring rows. The indicators of one
    category have the same entry in `owners`.
    """
    weights, stepped = np.ones(len(steps)), np.flatnonzero(steps)
    if not 0 < stepped.size <= _MAX_COMPARED or len(features) <= 20:
        return weights
    weights[stepped] = np.clip(2 * _dependence(features[:, stepped], owners[stepped]), _LEAST_WEIGHT, 1)
    weights /= weights.max()
    points = features[draw_rows(RowSource(features), _NEIGHBOR_ROWS)] * weights
    distances = nearest_neighbors(points.astype(np.float32), 8, backend="cpu")[0]
    near, far = np.median(distances[:, [1, 7]].astype(np.float64), axis=0)
    if near > 0:
        # Four times the rows would bring the eighth neighbour as close as the second is now.
        reach = _STEP_SHARE * far * (near / far) ** (np.log(rows / len(points)) / np.log(4))
        weights[stepped] = np.clip(reach / steps[stepped], weights[stepped], 1)
    return np.rint(weights / _LEAST_WEIGHT) * _LEAST_WEIGHT  # the last bits depend on the order of the rows


def _dependence(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each column, the largest share of its owner's variance that one other owner explains, beyond chance."""
    centred = values - values.mean(axis=0)
    covariance = centred.T @ centred
    _, starts, owner_of = np.unique(owners, return_index=True, return_inverse=True)
    explained, ranks = np.empty((len(starts), len(starts))), np.empty(len(starts))
    for owner, columns in enumerate(np.split(np.arange(len(owners)), starts[1:])):
        variances, axes = np.linalg.eigh(covariance[np.ix_(columns, columns)])
        real = variances > 1e-9 * variances[-1]
        by_column = ((covariance[:, columns] @ axes[:, real]) ** 2 / variances[real]).sum(axis=1)
        explained[:, owner], ranks[owner] = np.add.reduceat(by_column, starts), max(real.sum(), 1)
    shares = explained / np.maximum(explained.diagonal()[:, None], np.finfo(np.float64).tiny)
    kinds, kind_of = np.unique(ranks, return_inverse=True)
    chance = chdtri(np.outer(kinds, kinds), 1e-3 / len(starts) ** 2) / (len(values) * kinds[:, None])
    shares -= chance[np.ix_(kind_of, kind_of)]
    np.fill_diagonal(shares, 0)
    return shares.max(axis=1)[owner_of]
