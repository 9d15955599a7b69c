"""What scaling needs to know of each column. `ordered` is a sample with each column sorted, NaN last."""

import numpy as np

from gpuclust.preprocessing.imputation import MIN_ROWS


def known_counts(ordered: np.ndarray) -> np.ndarray:
    if not np.isnan(ordered[-1]).any():
        return np.full(ordered.shape[1], len(ordered))
    return np.count_nonzero(~np.isnan(ordered), axis=0)


def quantiles(ordered: np.ndarray, shares: list[float]) -> np.ndarray:
    """(shares, columns)."""
    last = np.maximum(known_counts(ordered) - 1, 0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(np.int64), axis=0)


def blurred_quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    """The mean of the `MIN_ROWS` values around a quantile, which can be stored: it is no row's own value."""
    known = known_counts(ordered)
    size = np.clip(known, 1, MIN_ROWS)
    first = np.clip(np.rint(share * known - size / 2).astype(np.int64), 0, np.maximum(known - size, 0))
    steps = np.arange(MIN_ROWS)[:, None]
    window = np.take_along_axis(ordered, first + np.minimum(steps, size - 1), axis=0)
    return np.clip(np.where(steps < size, window / size, 0).sum(axis=0), window[0], window[-1])


def moments(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, without overflow. A constant column has a deviation of exactly 0."""
    low, high = quantiles(ordered, [0, 1])
    size = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
    reduced = ordered / size
    mean, std = (np.nanmean, np.nanstd) if np.isnan(ordered[-1]).any() else (np.mean, np.std)  # those are slow
    return mean(reduced, axis=0) * size, np.where(low == high, 0, std(reduced, axis=0) * size)


def winsorised_moments(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moments that wild values do not sway: those are pulled in to half the width of the middle 95% beyond it."""
    share = min(max(0.025, 1 / len(ordered)), 0.05)
    low, high = quantiles(ordered, [share, 1 - share])
    margin = np.where(high > low, high / 2 - low / 2, np.inf)
    return moments(ordered.clip(low - margin, high + margin))


def usual_steps(ordered: np.ndarray) -> np.ndarray:
    """The median gap between a column's distinct values; 0 unless they repeat, four times on average."""
    gaps = np.diff(ordered, axis=0, prepend=ordered[:1])
    gaps = np.sort(np.where(gaps > 0, gaps, np.nan), axis=0)
    return np.where(4 * known_counts(gaps) < known_counts(ordered), np.nan_to_num(quantiles(gaps, [0.5])[0]), 0.0)


def asinh_transform(values: np.ndarray, cofactors: np.ndarray) -> None:
    """In place: linear up to each column's cofactor and logarithmic beyond, on both sides of zero."""
    if (heavy := np.flatnonzero(cofactors)).size:
        values[:, heavy] = np.arcsinh(values[:, heavy] / cofactors[heavy])


def asinh_cofactors(ordered: np.ndarray) -> np.ndarray:
    """For each heavy-tailed column, a small one of its sizes, so that zero lies just below them; 0 for the others."""
    sizes = np.sort(np.where(ordered == 0, np.nan, np.abs(ordered)), axis=0)
    small, median, highest = quantiles(sizes, [0.25, 0.5, 0.99])
    low, high = quantiles(ordered, [0.05, 0.95])
    signed = (low < 0) & (high > 0)
    # Coordinates of a core inside a ring are spread out too, but they end where a tail would go on.
    goes_on = (highest / 10 > median) & (highest / 2 > quantiles(sizes, [0.9])[0])
    heavy = np.where(signed, goes_on, highest / 10 > small)
    cofactors = np.where(heavy, np.where(signed, blurred_quantile(sizes, 0.5), blurred_quantile(sizes, 0.02)), 0.0)
    for column in np.flatnonzero(heavy):
        values = ordered[:, column]
        cofactors[column] *= _evens_out(values[np.abs(values) > 0], cofactors[column])
    return cofactors


def _evens_out(values: np.ndarray, cofactor: float) -> bool:
    """Whether asinh makes the density of sorted `values` more even: so for a tail, not for far-apart groups."""
    marks = np.unique(values[np.linspace(0, len(values) - 1, min(len(values) // 3, 48) + 2).astype(int)[1:-1]])
    if len(marks) < 4:
        return False
    mass = np.diff(np.searchsorted(values, marks, "left") + np.searchsorted(values, marks, "right"))

    def unevenness(points: np.ndarray) -> float:
        room = np.log(np.maximum(np.diff(points) / mass, np.finfo(np.float64).tiny))
        return float(np.abs(room - np.median(room)).mean())

    return unevenness(np.arcsinh(marks / cofactor)) < 0.9 * unevenness(marks)
