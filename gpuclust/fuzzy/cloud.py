"""Whether a sample is one featureless cloud: a Gaussian of any shape, or an evenly filled box."""

import math

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from gpuclust.fuzzy.sample import Sample, one_blas_thread

_MOST_AXES = 10
_ROWS_PER_AXIS = 25
_SPIKE_SHARE, _SPIKE_RATIO = 0.02, 20
_LEAST_VARIANCE = 0.02  # of the first axis; thinner directions do not decide clusters


def is_one_cloud(sample: Sample, significance: float) -> bool:
    """True unless a test at this level finds more. Copies of a row are one observation."""
    shares = sample.mass / sample.mass.sum()
    # A row that very many share is no part of a cloud, and would leave the tests too few observations.
    if shares.max() >= _SPIKE_SHARE and sample.copies[shares.argmax()] >= _SPIKE_RATIO * np.median(sample.copies):
        return False
    with one_blas_thread():
        if _gaussian_p_value(sample.offsets(), shares) > significance:
            return True
        scores = _normal_scores_of_box(sample.offsets(), shares)
        return scores is not None and _gaussian_p_value(scores - shares @ scores, shares) > significance


def _gaussian_p_value(offsets: np.ndarray, shares: np.ndarray) -> float:
    """Tests on the leading principal axes, which show clusters but, in a Gaussian, are as good as any others."""
    n = 1 / (shares @ shares)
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
    ]
    return len(p_values) * min(p_values)


def _cramer_von_mises(scores: np.ndarray, shares: np.ndarray, n: float) -> float:
    """Stephens' p-value for normality with a fitted mean and variance."""
    order = np.argsort(scores)
    shares = shares[order]
    misfit = n * shares @ (np.cumsum(shares) - shares / 2 - ndtr(scores[order])) ** 2 + 1 / (12 * n)
    misfit = min(misfit * (1 + 0.5 / n), 1.1)
    return math.exp(1.111 - 34.242 * misfit + 12.832 * misfit**2)


def _normal_scores_of_box(offsets: np.ndarray, shares: np.ndarray) -> np.ndarray | None:
    """Each column mapped so that an even spread becomes a Gaussian. None if some column is plainly uneven."""
    n, low, widths = 1 / (shares @ shares), offsets.min(axis=0), np.ptp(offsets, axis=0)
    positions = ((offsets - low)[:, widths > 0] / widths[widths > 0] * (n - 1) + 1) / (n + 1)
    unevenness = abs(12 * shares @ (positions - 0.5) ** 2 - 1)
    return ndtri(positions) if unevenness.max() < min(4.5 / math.sqrt(n), 0.25) else None
