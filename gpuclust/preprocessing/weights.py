"""The weight of flags, categories and other columns of few values.

At full weight each step of such a column is a gap, and every combination of them would become a cluster.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows
from gpuclust.geometry.api import minimum_spanning_tree, nearest_neighbors

_MAX_COMPARED = 2_000  # columns; more keep their weight
_NEIGHBOR_ROWS = 4_000
_STEP_SHARE = 0.6  # of the distance to the eighth neighbour
_LEAST_GAP = 0.3  # standard deviations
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
    sample = features[draw_rows(RowSource(features.astype(np.float32)), _NEIGHBOR_ROWS)]
    can_agree = np.ptp(owners[stepped]) > 0
    groups = _plain_groups(sample[:, steps == 0]) if can_agree else np.zeros(len(sample), np.int64)
    shares = _dependence(sample[:, stepped], owners[stepped], groups)
    # Two columns that agree are often one fact told twice, which should not split groups that are plain without it.
    weights[stepped] = np.clip(2 * shares[:, -2 if groups.any() else -1], _LEAST_WEIGHT, 1)
    weights /= weights.max()
    distances = nearest_neighbors((sample * weights).astype(np.float32), 8, backend="cpu")[0]
    near, far = np.median(distances[:, [1, 7]].astype(np.float64), axis=0)
    if near > 0:
        # Four times the rows would bring the eighth neighbour as close as the second is now.
        reach = _STEP_SHARE * far * (near / far) ** (np.log(rows / len(sample)) / np.log(4))
        reach *= reach > _LEAST_GAP / 10  # shorter steps say nothing, yet would make a group's tails look sparse
        weights[stepped] = np.clip(reach / steps[stepped], weights[stepped], 1)
    return np.rint(weights / _LEAST_WEIGHT) * _LEAST_WEIGHT  # the last bits depend on the order of the columns


def _plain_groups(continuous: np.ndarray) -> np.ndarray:
    """The groups that gaps in these columns make, numbered from 1; all 0 unless they explain half of the variance."""
    none = np.zeros(len(continuous), np.int64)
    points, point_of = np.unique(continuous.astype(np.float32), axis=0, return_inverse=True)
    if len(points) <= 20:
        return none
    reach = nearest_neighbors(points, 8, backend="cpu")[0][:, -1]
    usual = float(np.quantile(reach, 0.8))
    dense = np.flatnonzero(reach <= usual)  # the others would bridge the gaps
    ends = minimum_spanning_tree(points[dense], radius=max(2 * usual, _LEAST_GAP), backend="cpu").edges.T
    parts = connected_components(coo_array((np.ones(ends.shape[1]), dense[ends]), (len(points),) * 2))[1][point_of]
    large = np.bincount(parts) >= max(len(parts) / 20, 10)
    groups = (np.cumsum(large) * large)[parts]
    within, total = _within(continuous, groups)
    return groups if 2 * (within**2).sum() < total.sum() else none


def _within(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the groups, or all if there are none, less their group's mean; and each column's sum of squares."""
    if groups.any():
        values, groups = values[groups > 0], groups[groups > 0]
    centred = values - values.mean(axis=0)
    totals = (centred**2).sum(axis=0)
    for group in np.unique(groups):
        centred[groups == group] -= centred[groups == group].mean(axis=0)
    return centred, totals


def _dependence(values: np.ndarray, owners: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each column, the two largest shares of its owner's variance that another owner explains beyond chance.

    What they have in common because of the `groups` does not count.
    """
    centred, totals = _within(values, groups)
    covariance = centred.T @ centred
    _, starts, owner_of = np.unique(owners, return_index=True, return_inverse=True)
    explained, ranks = np.empty((len(starts), len(starts))), np.empty(len(starts))
    for owner, columns in enumerate(np.split(np.arange(len(owners)), starts[1:])):
        variances, axes = np.linalg.eigh(covariance[np.ix_(columns, columns)])
        real = variances > 1e-9 * variances[-1]
        by_column = ((covariance[:, columns] @ axes[:, real]) ** 2 / variances[real]).sum(axis=1)
        explained[:, owner], ranks[owner] = np.add.reduceat(by_column, starts), max(real.sum(), 1)
    shares = explained / np.maximum(np.add.reduceat(totals, starts)[:, None], np.finfo(np.float64).tiny)
    kinds, kind_of = np.unique(ranks, return_inverse=True)
    chance = chdtri(np.outer(kinds, kinds), 1e-3 / len(starts) ** 2) / (len(centred) * kinds[:, None])
    shares -= chance[np.ix_(kind_of, kind_of)]
    np.fill_diagonal(shares, 0)
    return np.sort(np.c_[np.zeros(len(shares)), shares])[owner_of, -2:]
