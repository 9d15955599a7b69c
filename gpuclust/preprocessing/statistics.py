"""What scaling needs to know of each column. `ordered` is a sample with each column sorted, NaN last."""

import numpy as np

# Knees, as shares of a column's median size. Zeros that columns share (no purchases, so no amount) mean "none", which
# is another kind of row and not just a small value: the lower knee sets them apart.
_KNEE = 0.3
_KNEE_OF_NONE = 0.002
_MAX_COMPARED = 500  # columns


def quantiles(ordered: np.ndarray, shares: list[float]) -> np.ndarray:
    """(shares, columns)."""
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(np.int64), axis=0)


def moments(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, without overflow. A constant column has a deviation of exactly 0."""
    low, high = quantiles(ordered, [0, 1])
    size = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
    reduced = ordered / size
    return np.nanmean(reduced, axis=0) * size, np.where(low == high, 0, np.nanstd(reduced, axis=0) * size)


def trimmed_moments(ordered: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moments that a few wild values, such as a typing error, do not sway. `span` is the last resort."""
    share = min(max(0.005, 1 / len(ordered)), 0.05)
    centre, spread = moments(ordered.clip(*quantiles(ordered, [share, 1 - share])))
    low, high = quantiles(ordered, [0, 1])
    return centre, np.where(spread > 0, spread, np.where(high > low, high - low, span))


def distinct_counts(ordered: np.ndarray) -> np.ndarray:
    return 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)


def usual_steps(ordered: np.ndarray) -> np.ndarray:
    """The median gap between a column's distinct values; 1 if it has only one."""
    gaps = np.diff(ordered, axis=0, prepend=ordered[:1])
    return np.nan_to_num(quantiles(np.sort(np.where(gaps > 0, gaps, np.nan), axis=0), [0.5])[0], nan=1.0)


def asinh_transform(values: np.ndarray, knees: np.ndarray) -> None:
    """In place: linear up to each column's knee and logarithmic beyond, on both sides of zero."""
    if (heavy := np.flatnonzero(knees)).size:
        values[:, heavy] = np.arcsinh(values[:, heavy] / knees[heavy])


def heavy_tail_knees(ordered: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    """The knee of each heavy-tailed column; 0 for the others. `zeros` marks those of the sample, row by row."""
    sizes = np.sort(np.where(ordered == 0, np.nan, np.abs(ordered)), axis=0)
    low, median, high, higher, highest = quantiles(sizes, [0.25, 0.5, 0.9, 0.95, 0.99])
    negative, positive = np.count_nonzero(ordered < 0, axis=0), np.count_nonzero(ordered > 0, axis=0)
    signed = np.minimum(negative, positive) > 0.05 * (negative + positive)
    # Coordinates of a core inside a ring are spread out too, but they end where a tail would go on.
    goes_on = (highest / 10 > median) & (highest / 2 > high)
    heavy = (((higher / 3.5 > median) & (highest / 5 > median)) | (higher / 20 > low)) & (goes_on | ~signed)
    knees = np.where(heavy, np.where(signed, median, np.minimum(_KNEE * median, low)), 0.0)
    for column in np.flatnonzero(heavy):
        values = ordered[:, column]
        knees[column] *= _evens_out(values[np.abs(values) > 0], knees[column])
    if knees.any() and len(knees) <= _MAX_COMPARED:
        knees[_zero_together(zeros) & ~signed] *= _KNEE_OF_NONE / _KNEE
    return knees


def _zero_together(zeros: np.ndarray) -> np.ndarray:
    """The columns that are often zero, and in much the same rows as another column."""
    share = zeros.mean(axis=0)
    marks = zeros.astype(np.float32)  # whole-number sums, so exact
    covariance = (marks.T @ marks).astype(np.float64) / len(zeros) - np.outer(share, share)
    np.fill_diagonal(covariance, 0)
    deviation = np.sqrt(share * (1 - share))
    return (covariance > 0.5 * np.outer(deviation, deviation)).any(axis=1) & (share > 0.05)


def _evens_out(values: np.ndarray, knee: float) -> bool:
    """Whether taming makes the density of sorted `values` more even: so for a tail, not for far-apart groups."""
    marks = np.unique(values[np.linspace(0, len(values) - 1, min(len(values) // 3, 48) + 2).astype(int)[1:-1]])
    if len(marks) < 4:
        return False
    mass = np.diff(np.searchsorted(values, marks, "left") + np.searchsorted(values, marks, "right"))

    def unevenness(points: np.ndarray) -> float:
        room = np.log(np.maximum(np.diff(points) / mass, np.finfo(np.float64).tiny))
        return float(np.abs(room - np.median(room)).mean())

    return unevenness(np.arcsinh(marks / knee)) < 0.9 * unevenness(marks)
