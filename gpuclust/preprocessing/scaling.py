"""Putting a table's columns on a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuclust import progress
from gpuclust.core.spools import Spool, row_blocks
from gpuclust.geometry.api import nearest_neighbors
from gpuclust.preprocessing.imputation import fill_from_donors, find_donors
from gpuclust.preprocessing.statistics import (
    asinh_transform,
    distinct_counts,
    heavy_tail_knees,
    moments,
    quantiles,
    trimmed_moments,
    usual_steps,
)

SCALES = ("auto", "standard", "range", "none")
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 4_000_000
_WIDE = 32  # columns
_MAX_STEPS = 24  # whole numbers, or half as many fractions; a column with more counts as continuous
_LARGEST_FEATURE = 1e12  # squares and their sums stay finite in float32
_NEIGHBOR_ROWS = 4000
_STEP_SHARE = 0.6  # of the distance to the eighth neighbour


@dataclass(frozen=True)
class Scaling:
    """features = (tamed - centre) / spread, where tamed is asinh(value / knee) if the knee is not 0."""

    columns: np.ndarray  # the columns that are kept; each array below has an entry for each
    fill: np.ndarray  # replaces a missing value, unless there are donors
    knee: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    donors: np.ndarray | None = None  # typical features, kept if the table had missing values

    @property
    def keeps_values(self) -> bool:
        return not (self.knee.any() or self.centre.any() or (self.spread != 1).any())

    def scaled(self, block: np.ndarray) -> np.ndarray:
        if len(self.columns) < block.shape[1]:
            block = block.take(self.columns, axis=1)
        values = np.array(block, np.float64, order="C")
        absent = np.isnan(values)
        np.copyto(values, self.fill, where=absent)
        if not self.keeps_values:
            with np.errstate(over="ignore"):
                asinh_transform(values, self.knee)
                values -= self.centre
                values /= self.spread
            values.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE, out=values)
        if self.donors is not None:
            fill_from_donors(values, absent, self.donors)
        return values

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
    softened: Sequence[int] = ()  # the columns of few values whose weight was lowered


def fit_scaling(
    matrix: np.ndarray, lowest: np.ndarray, highest: np.ndarray, levels: np.ndarray, method: str
) -> FittedScaling:
    """Fit on a fixed sample of `matrix`, whose columns have these extremes; `levels` marks those of categories."""
    sample = _sample(matrix, min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // matrix.shape[1], 1000)))
    sample = np.array(sample, np.float64, order="C")
    absent = np.isnan(sample)
    lowest = np.where(levels & absent.any(axis=0), 0.0, np.nan_to_num(lowest))  # an empty cell is of no category
    np.copyto(sample, lowest, where=absent & (levels | absent.all(axis=0)))
    fitted = _fit_columns(sample, lowest, highest, levels, method, len(matrix))
    scaling = fitted.scaling
    gaps = np.isnan(sample[:, scaling.columns])
    if not gaps.any() or len(scaling.columns) == 1:
        return fitted
    donors = find_donors(scaling.scaled(sample), gaps)
    of_category = levels[scaling.columns]
    donors[:, of_category] = scaling.scaled(np.zeros((1, len(levels))))[:, of_category]
    return replace(fitted, scaling=replace(scaling, donors=donors if len(donors) > 1 else None))


def _fit_columns(
    sample: np.ndarray, lowest: np.ndarray, highest: np.ndarray, levels: np.ndarray, method: str, rows: int
) -> FittedScaling:
    ordered = np.sort(sample, axis=0)
    fill, zeros = np.where(levels, 0.0, quantiles(ordered, [0.5])[0]), np.zeros(len(levels))
    unscaled = FittedScaling(Scaling(np.arange(len(fill)), fill, zeros, zeros, zeros + 1), "none")
    columns = np.flatnonzero(highest > lowest)
    if method == "none" or not columns.size:
        return unscaled
    with np.errstate(over="ignore", invalid="ignore"):
        span = np.nan_to_num(highest - lowest)[columns]
        by_range = Scaling(columns, fill[columns], zeros[columns], lowest[columns], span)
        if method == "range":
            return FittedScaling(by_range, method)
        if method == "standard":
            centre, spread = moments(ordered[:, columns])
            return FittedScaling(replace(by_range, centre=centre, spread=np.where(spread > 0, spread, span)), method)
        if not levels.any() and _is_prepared(sample):
            return unscaled
        return _automatic(by_range, sample, ordered[:, columns], levels[columns], rows) or unscaled


def _automatic(
    by_range: Scaling, sample: np.ndarray, ordered: np.ndarray, levels: np.ndarray, rows: int
) -> FittedScaling | None:
    """Tame tails, even out spreads and soften steps; None if the values are best left alone."""
    distinct = distinct_counts(ordered)
    stepped = levels | (
        distinct <= np.minimum(np.where(_are_whole(ordered), _MAX_STEPS, _MAX_STEPS // 2), len(ordered) / 4)
    )
    smooth = ~stepped
    knee = heavy_tail_knees(ordered, sample[:, by_range.columns] == 0)
    if not levels.any() and _share_one_unit(ordered, trimmed_moments(ordered, by_range.spread)[1], knee > 0, stepped):
        return None
    asinh_transform(ordered, knee)
    centre, spread = trimmed_moments(ordered, by_range.spread)
    if smooth.any() and not knee[smooth].any() and _are_alike(ordered[:, smooth], spread[smooth]):
        spread[smooth] = spread[smooth].mean()  # keeps shapes as they are
    steps = np.zeros(len(spread))
    steps[stepped] = np.where(distinct > 1, 1.0, by_range.spread)[stepped] * usual_steps(ordered[:, stepped])
    steps[levels] = np.sqrt(2)  # two indicators change together
    spread = np.where(levels, steps / 2, np.maximum(spread, steps / 2))  # a rare value weighs as an even flag does
    if stepped.any():  # a question that most people answer alike must not outweigh the others
        spread = np.maximum(spread, steps / np.median((steps / spread)[stepped]))
    scaling = replace(by_range, knee=knee, centre=centre, spread=spread)
    stepped_columns = np.count_nonzero(stepped & ~levels) + centre[levels].sum()  # a category counts once
    if not (stepped.any() and smooth.any()) or stepped_columns >= max(4 * smooth.sum(), 6):
        return FittedScaling(scaling, "auto")  # in a questionnaire the steps are all there is to go by
    softened = _soften_steps(scaling, _sample(sample, _NEIGHBOR_ROWS), steps, rows)
    return FittedScaling(softened, "auto", scaling.columns[softened.spread > 1.1 * scaling.spread].tolist())


def _sample(matrix: np.ndarray, rows: int) -> np.ndarray:
    if len(matrix) <= rows:
        return matrix
    return matrix[np.sort(np.random.default_rng(0).choice(len(matrix), rows, replace=False))]


def _is_prepared(sample: np.ndarray) -> bool:
    """Whether the rows have unit length, or the columns are centred and fall in spread as principal components do."""
    if min(sample.shape) < 3:
        return False
    spread = sample.std(axis=0)
    centred = np.abs(sample.mean(axis=0)) <= (0.001 if len(sample) < 1000 else 0.1) * spread
    components = centred.all() and (spread[1:] <= 1.1 * spread[:-1]).all() and (spread[:-1] < 4 * spread[1:]).all()
    return bool(components or (np.abs(np.linalg.norm(sample, axis=1) - 1) < 0.01).all())


def _are_alike(ordered: np.ndarray, spread: np.ndarray) -> bool:
    """Whether the spreads allow one unit. Measurements on overlapping ranges may differ more, as in a long strip."""
    low, high = quantiles(ordered, [0, 1])
    widest = spread.argmax()
    measured = not _are_whole(ordered).any() and (low <= high[widest]).all() and (high >= low[widest]).all()
    return bool(spread.max() / (8 if measured else 4) <= spread.min())


def _are_whole(ordered: np.ndarray) -> np.ndarray:
    return ~(np.abs(ordered - np.rint(ordered)) > 0).any(axis=0)


def _share_one_unit(ordered: np.ndarray, spread: np.ndarray, heavy: np.ndarray, stepped: np.ndarray) -> bool:
    """Whether the columns look like coordinates, pixels or an embedding, which scaling would distort."""
    if len(spread) < _WIDE:
        return bool(not heavy.any() and _are_alike(ordered, spread) and (stepped.all() or not stepped.any()))
    usual = np.median(spread)
    low, high = quantiles(ordered, [0.25, 0.75])
    odd = (spread / 10 > usual) | ((spread < usual / 10) & (low < high))  # the edge of a picture is mostly blank
    return bool(not odd.any() and heavy.mean() < 0.25)


def _soften_steps(scaling: Scaling, sample: np.ndarray, steps: np.ndarray, rows: int) -> Scaling:
    """Widen spreads until no column's step is longer than the distance between neighbouring rows.

    A longer step is a gap, and every combination of flags and categories would become a cluster of its own.
    """
    for _ in range(3):
        points = np.unique(scaling.scaled(sample).astype(np.float32), axis=0)
        if len(points) <= 20:
            break
        distances = nearest_neighbors(points, 8, backend="cpu")[0]
        near, far = np.median(distances[:, [1, 7]].astype(np.float64), axis=0)
        # Four times the rows would bring the eighth neighbour as close as the second is now.
        reach = _STEP_SHARE * far * (near / far) ** (np.log(rows / len(sample)) / np.log(4))
        if not (reach > 0 and (steps > 1.1 * reach * scaling.spread).any()):
            break
        scaling = replace(scaling, spread=np.maximum(scaling.spread, steps / reach))
    return scaling
