"""Whether a sample is one featureless cloud: a Gaussian of any shape, an evenly filled box, or an even sphere."""

import math

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from gpuclust.core.svd import singular_directions

_MOST_AXES = 10
_MOST_COLUMNS_SOLVED = 256  # the time to find every axis grows with the cube of the columns
_ROWS_PER_AXIS = 25
_LEAST_VARIANCE = 0.02  # of the first axis; thinner directions do not decide clusters
_MOST_UNEVENNESS = 0.25  # of a column's variance, from that of an even spread


def is_featureless(points: np.ndarray, shares: np.ndarray, significance: float) -> bool:
    """True unless a test at this level finds more in these host rows, whose `shares` of the weight sum to 1."""
    if (points == points[0]).all():
        return True
    points = points.astype(np.float64)

    def is_gaussian(rows: np.ndarray | None) -> bool:
        return rows is not None and _gaussian_p_value(rows - shares @ rows, shares) > significance

    return (
        is_gaussian(points)
        or is_gaussian(_normal_scores_of_box(points, shares))
        or is_gaussian(_normal_scores_of_sphere(points))
    )


def _gaussian_p_value(offsets: np.ndarray, shares: np.ndarray) -> float:
    """Tests on the leading principal axes, which show clusters but, in a Gaussian, are as good as any others."""
    n = 1 / (shares @ shares)
    if offsets.shape[1] > _MOST_COLUMNS_SOLVED:
        weighted = np.multiply(offsets, np.sqrt(shares)[:, None] / np.ptp(offsets), dtype=np.float32)
        offsets = offsets @ singular_directions(weighted, _MOST_AXES)
    variances, axes = np.linalg.eigh((offsets.T * shares) @ offsets)
    if variances[-1] <= 0:
        return 1.0
    wide = int((variances >= _LEAST_VARIANCE * variances[-1]).sum())
    q = max(1, min(_MOST_AXES, wide, int(n / _ROWS_PER_AXIS)))
    scores = (axes[:, -q:] / np.sqrt(variances[-q:])).T @ offsets.T
    # Mardia's skewness and kurtosis. The cube root brings the kurtosis near a normal variable.
    skewness = sum(float((((scores * (shares * axis)) @ scores.T) ** 2).sum()) for axis in scores)
    kurtosis = shares @ (scores**2).sum(axis=0) ** 2 / (q * (q + 2) * (n - 1) / (n + 1) or 1)
    p_values = [
        chdtrc(q * (q + 1) * (q + 2) / 6, n * skewness / 6),
        2 * ndtr(-3 * abs(1 - kurtosis ** (-1 / 3)) * math.sqrt(n * q * (q + 2) / 8)),
        q * min(_cramer_von_mises(axis, shares, n) for axis in scores),
        _clumping(scores[-2:], shares, n),
    ]
    return len(p_values) * min(p_values)


def _clumping(scores: np.ndarray, shares: np.ndarray, n: float) -> float:
    """Pearson's p-value for equal shares in a grid over these axes. It sees symmetric patterns, which moments miss."""
    side = max(2, int((n / _ROWS_PER_AXIS) ** 0.5))
    cells = np.ravel_multi_index((ndtr(scores) * side).astype(int), (side,) * len(scores), mode="clip")
    found = np.bincount(cells, shares, side ** len(scores))
    return float(chdtrc(len(found) - 1, n * (len(found) * found @ found - 1)))


def _cramer_von_mises(scores: np.ndarray, shares: np.ndarray, n: float) -> float:
    """Stephens' p-value for normality with a fitted mean and variance."""
    order = np.argsort(scores)
    shares = shares[order]
    misfit = n * shares @ (np.cumsum(shares) - shares / 2 - ndtr(scores[order])) ** 2 + 1 / (12 * n)
    misfit = min(misfit * (1 + 0.5 / n), 1.1)
    return math.exp(1.111 - 34.242 * misfit + 12.832 * misfit**2)


def _normal_scores_of_box(points: np.ndarray, shares: np.ndarray) -> np.ndarray | None:
    """Each column mapped so that an even spread becomes a Gaussian. None if some column is plainly uneven."""
    n, low, high = 1 / (shares @ shares), points.min(axis=0), points.max(axis=0)
    offsets, is_varied = points - (low + high) / 2, high > low
    offsets /= np.where(is_varied, high - low, 1) * ((n + 1) / (n - 1))
    unevenness = abs(12 * np.einsum("i,ij,ij->j", shares, offsets, offsets)[is_varied] - 1)
    return ndtri(0.5 + offsets[:, is_varied]) if unevenness.max() < _MOST_UNEVENNESS else None


def _normal_scores_of_sphere(points: np.ndarray) -> np.ndarray | None:
    """Unit rows given back the lengths of a Gaussian's. None for other rows."""
    n, d = points.shape
    if d == 1 or abs(np.sqrt(np.vecdot(points, points)) - 1).max() > 0.01:
        return None
    return points * np.sqrt(np.random.default_rng(0).chisquare(d, (n, 1)))
