"""Putting a table's columns on a common scale."""

from dataclasses import dataclass

import numpy as np

from gpuclust import progress
from gpuclust.io.sources import row_blocks
from gpuclust.io.spools import Spool

SCALES = ("auto", "standard", "range", "none")
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 4_000_000
_WIDE = 32  # columns
_MAX_STEPS = 24  # a column with more distinct values counts as continuous
_LARGEST_FEATURE = 1e12  # squares and their sums stay finite in float32
KNEE = 0.1
STEP = 1.0


@dataclass(frozen=True)
class Scaling:
    """features = (tamed - centre) / spread, where tamed is asinh(value / knee) if the knee is not 0."""

    columns: np.ndarray  # the columns that are kept; each array below has an entry for each
    fill: np.ndarray  # replaces a missing value
    knee: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @property
    def keeps_values(self) -> bool:
        return not (self.knee.any() or self.centre.any() or (self.spread != 1).any())

    def scaled(self, block: np.ndarray) -> np.ndarray:
        if len(self.columns) < block.shape[1]:
            block = block.take(self.columns, axis=1)
        values = np.array(block, np.float64, order="C")
        np.copyto(values, self.fill, where=np.isnan(values))
        if self.keeps_values:
            return values
        with np.errstate(over="ignore"):
            _tame(values, self.knee)
            values -= self.centre
            values /= self.spread
        return values.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE, out=values)

    def apply(self, matrix: np.ndarray, complete: bool) -> np.ndarray:
        """The features of `matrix`, which is `complete` if it has no NaN."""
        if self.keeps_values and complete and len(self.columns) == matrix.shape[1]:
            return matrix
        spool = Spool((len(matrix), len(self.columns)), matrix.dtype if self.keeps_values else np.float32)
        with progress.task("Scaling", len(matrix)) as advance:
            for _, block in row_blocks(matrix, 100_000):
                spool.append(self.scaled(block))
                advance(len(block))
        return spool.finish()


@dataclass(frozen=True)
class FittedScaling:
    scaling: Scaling
    method: str  # one of SCALES; "none" also when "auto" found one unit throughout
    softened: np.ndarray  # the columns of few values whose weight was lowered


def fit_scaling(
    matrix: np.ndarray, lowest: np.ndarray, highest: np.ndarray, levels: np.ndarray, method: str
) -> FittedScaling:
    """Fit on a fixed sample of `matrix`, whose columns have these extremes; `levels` marks a category's."""
    ordered_rows = _sample(matrix, min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // matrix.shape[1], 1000)))
    sample = np.array(ordered_rows, np.float64, order="C")
    unseen = np.isnan(sample).all(axis=0)
    sample[:, unseen] = np.nan_to_num(lowest[unseen])
    ordered = np.sort(sample, axis=0)
    fill = np.where(levels, 0.0, _quantiles(ordered, [0.5])[0])
    nothing = np.empty(0, np.int64)

    def unscaled() -> FittedScaling:
        zeros = np.zeros(len(fill))
        return FittedScaling(Scaling(np.arange(len(fill)), fill, zeros, zeros, zeros + 1), "none", nothing)

    columns = np.flatnonzero((highest > lowest) | (levels & np.isnan(sample).any(axis=0)))
    if method == "none" or not columns.size:
        return unscaled()
    if method == "auto" and not levels.any() and _is_prepared(sample):
        return unscaled()
    np.copyto(sample, 0.0, where=np.isnan(sample) & levels)
    ordered[:, levels] = np.sort(sample[:, levels], axis=0)
    ordered, levels = ordered[:, columns], levels[columns]
    span = np.where(levels, 1.0, highest[columns] / 2 - lowest[columns] / 2)
    span = np.where(levels, 1.0, 2 * np.minimum(span, np.finfo(np.float64).max / 2))
    knee = np.zeros(len(columns))
    if method == "range":
        centre = np.where(levels, 0.0, lowest[columns])
        return FittedScaling(Scaling(columns, fill[columns], knee, centre, span), method, nothing)
    if method == "standard":
        centre, spread = _moments(ordered)
        spread = np.where(spread > 0, spread, span)
        return FittedScaling(Scaling(columns, fill[columns], knee, centre, spread), method, nothing)

    rises = np.diff(ordered, axis=0) > 0
    distinct = 1 + rises.sum(axis=0)
    stepped = levels | ((distinct <= _MAX_STEPS) & (4 * distinct <= len(ordered)))
    knee = np.where(distinct > 2, _knees(ordered), 0.0)
    raw_spread = _trimmed_moments(ordered, span)[1]
    if not levels.any() and _share_one_unit(ordered, raw_spread, knee > 0, stepped):
        return unscaled()
    _tame(ordered, knee)
    centre, spread = _trimmed_moments(ordered, span)
    smooth = ~stepped
    if smooth.any() and not knee[smooth].any() and _are_alike(spread[smooth]):
        spread[smooth] = spread[smooth].mean()
    steps = np.where(levels, np.sqrt(2), _usual_steps(ordered, rises, span))
    spread = np.where(levels | (distinct <= 2), steps, np.maximum(spread, steps * stepped))
    scaling = Scaling(columns, fill[columns], knee, centre, spread)
    softened = nothing
    if stepped.any() and smooth.any():
        softened = columns[_soften_steps(scaling, _sample(sample, 4000), np.where(stepped, steps, 0), len(matrix))]
    return FittedScaling(scaling, method, softened)


def _sample(matrix: np.ndarray, rows: int) -> np.ndarray:
    if len(matrix) <= rows:
        return matrix
    return matrix[np.sort(np.random.default_rng(0).choice(len(matrix), rows, replace=False))]


def _tame(values: np.ndarray, knee: np.ndarray) -> None:
    if (heavy := np.flatnonzero(knee)).size:
        values[:, heavy] = np.arcsinh(values[:, heavy] / knee[heavy])


def _quantiles(ordered: np.ndarray, shares: list[float] | np.ndarray) -> np.ndarray:
    """(shares, columns) values from sorted columns whose NaN come last."""
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(np.int64), axis=0)


def _moments(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, without overflow."""
    size = np.abs(_quantiles(ordered, [0, 1])).max(axis=0)
    size = np.ldexp(1.0, np.frexp(size)[1] - 1)
    reduced = ordered / size
    constant = np.equal(*_quantiles(ordered, [0, 1]))
    return np.nanmean(reduced, axis=0) * size, np.where(constant, 0, np.nanstd(reduced, axis=0) * size)


def _trimmed_moments(ordered: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moments that a few wild values, such as a typing error, do not sway."""
    share = min(max(0.005, 1 / len(ordered)), 0.05)
    centre, spread = _moments(ordered.clip(*_quantiles(ordered, [share, 1 - share])))
    low, high = _quantiles(ordered, [0, 1])
    return centre, np.where(spread > 0, spread, np.where(high > low, high - low, span))


def _knees(ordered: np.ndarray) -> np.ndarray:
    """For each heavy-tailed column the size above which values count by their logarithm; 0 for the others."""
    sizes = np.sort(np.where(ordered == 0, np.nan, np.abs(ordered)), axis=0)
    median, upper, top = _quantiles(sizes, [0.5, 0.95, 0.99])
    knees = np.zeros(len(median))
    for column in np.flatnonzero((upper / 3.5 > median) & (top / 5 > median)):
        values = ordered[:, column]
        values = values[np.abs(values) > 0]
        signed = np.count_nonzero(values < 0) > 0.05 * len(values) < np.count_nonzero(values > 0)
        knee = median[column] * (1.0 if signed else KNEE)
        if _evens_out(values, knee):
            knees[column] = knee
    return knees


def _evens_out(ordered: np.ndarray, knee: float) -> bool:
    """Whether taming makes the density more even. It does for a tail; it does not for far-apart groups."""
    marks = np.unique(ordered[np.linspace(0, len(ordered) - 1, min(len(ordered) // 3, 48) + 2).astype(int)[1:-1]])
    if len(marks) < 4:
        return False
    mass = np.diff(np.searchsorted(ordered, marks, "left") + np.searchsorted(ordered, marks, "right"))

    def unevenness(points: np.ndarray) -> float:
        room = np.log(np.maximum(np.diff(points) / mass, np.finfo(np.float64).tiny))
        return float(np.abs(room - np.median(room)).mean())

    return unevenness(np.arcsinh(marks / knee)) < 0.9 * unevenness(marks)


def _is_prepared(sample: np.ndarray) -> bool:
    """Whether the rows have unit length, or the columns are centred and fall in variance as components do."""
    if min(sample.shape) < 3:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        spread = sample.std(axis=0)
        centred = np.abs(sample.mean(axis=0)) <= (0.001 if len(sample) < _SAMPLE_ROWS // 20 else 0.1) * spread
        components = centred.all() and (spread[1:] <= 1.1 * spread[:-1]).all() and spread[0] < 100 * spread[2]
        return bool(components or (np.abs(np.linalg.norm(sample, axis=1) - 1) < 0.01).all())


def _are_alike(spread: np.ndarray) -> bool:
    return bool(spread.max() / 4 <= spread.min())


def _share_one_unit(ordered: np.ndarray, spread: np.ndarray, heavy: np.ndarray, stepped: np.ndarray) -> bool:
    """Whether the columns look like coordinates, pixels or an embedding, which scaling would distort."""
    if len(spread) < _WIDE:
        return not heavy.any() and _are_alike(spread) and (stepped.all() or not stepped.any())
    usual = np.median(spread)
    mostly_constant = np.equal(*_quantiles(ordered, [0.25, 0.75]))
    odd = (spread / 10 > usual) | ((spread < usual / 10) & ~mostly_constant)
    return not odd.any() and heavy.mean() < 0.25


def _usual_steps(ordered: np.ndarray, rises: np.ndarray, span: np.ndarray) -> np.ndarray:
    """The median gap between a column's distinct values."""
    gaps = np.sort(np.where(rises, np.diff(ordered, axis=0), np.nan), axis=0)
    steps = _quantiles(gaps, [0.5])[0] if len(gaps) else span
    return np.where(np.isnan(steps), span, steps)


def _soften_steps(scaling: Scaling, sample: np.ndarray, steps: np.ndarray, rows: int) -> np.ndarray:
    """Widen spreads until no column's step is longer than the distance between neighbouring rows.

    A longer step is a gap, and every combination of flags and categories would become a cluster of its own.
    Returns which columns changed.
    """
    from gpuclust.geometry.api import nearest_neighbors

    before = scaling.spread.copy()
    for _ in range(3):
        points = np.unique(scaling.scaled(sample), axis=0)
        if len(points) <= 20:
            break
        distances = nearest_neighbors(points.astype(np.float32), 8, backend="cpu")[0]
        near, far = np.median(distances[:, [1, 7]].astype(np.float64), axis=0)
        if not near:
            break
        # Four times the rows would bring the eighth neighbour as close as the second is now.
        reach = STEP * far * (near / far) ** (np.log(rows / len(sample)) / np.log(4))
        if not (steps > 1.1 * reach * scaling.spread).any():
            break
        np.maximum(scaling.spread, steps / reach, out=scaling.spread)
    return scaling.spread > before
