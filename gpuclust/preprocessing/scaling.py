"""Putting a table's columns on a common scale.

"auto" has four rules: columns that share a unit keep their proportions; heavy tails get an asinh transform; each
column gets a spread of 1; and columns of few values are weighted (see `weights`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.core.sampling import draw_positions
from gpuclust.core.spools import Spool, row_blocks
from gpuclust.preprocessing.fields import places
from gpuclust.preprocessing.imputation import MIN_ROWS, find_prototypes, impute
from gpuclust.preprocessing.statistics import (
    asinh_cofactors,
    asinh_transform,
    blurred_quantile,
    moments,
    quantiles,
    usual_steps,
    winsorised_moments,
)
from gpuclust.preprocessing.values import TableValues
from gpuclust.preprocessing.weights import step_weights

SCALES = ("auto", "standard", "range", "none")
EARTH_RADIUS_KM = 6371.0088
WIDE = 32  # columns
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 2_000_000
_SPARE_ROWS = 1_000
_LARGEST_FEATURE = 1e12  # squares and their sums stay finite in float32


@dataclass(frozen=True)
class Scaling:
    """features = (t - centre) / spread, where t is asinh(value / cofactor), or the value if the cofactor is 0."""

    columns: np.ndarray  # the columns that are kept, with x, y and z of each place last; each array below follows it
    fill: np.ndarray  # replaces a missing value, unless there are prototypes
    cofactor: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    prototypes: np.ndarray | None = (
        None  # typical features for imputation; not of a tiny table, or a wide and whole one
    )
    places: list[list[int]] = field(default_factory=list)  # the columns of each latitude and longitude
    limit: np.ndarray | None = None  # sizes far beyond the fitted ones, which asinh would otherwise bring close

    @property
    def keeps_values(self) -> bool:
        return not (self.places or self.cofactor.any() or self.centre.any() or (self.spread != 1).any())

    def scaled(self, block: np.ndarray) -> np.ndarray:
        block = _with_points(block, self.places)
        if not np.array_equal(self.columns, np.arange(block.shape[1])):
            block = block.take(self.columns, axis=1)
        values = np.array(block, np.float64, order="C")
        absent = np.isnan(values)
        np.copyto(values, self.fill, where=absent)
        if not self.keeps_values:
            with np.errstate(over="ignore"):
                heavy = np.flatnonzero(self.cofactor)
                excess = 0 if self.limit is None else np.maximum(np.abs(values[:, heavy]) / self.limit[heavy], 1) - 1
                asinh_transform(values, self.cofactor)
                if np.any(excess):
                    values[:, heavy] += np.copysign(100 * excess, values[:, heavy])
                values -= self.centre
                values /= self.spread
            values.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE, out=values)
        if self.prototypes is not None and absent.any():
            impute(values, absent, self.prototypes)
        return values

    def apply(self, values: TableValues, dtype: Any = np.float32) -> np.ndarray:
        """The features. Values that stay as they are keep their precision too."""
        matrix = values.matrix
        if self.keeps_values and not values.tally.missing.any() and len(self.columns) == matrix.shape[1]:
            return matrix
        spool = Spool((len(matrix), len(self.columns)), matrix.dtype if self.keeps_values else dtype)
        with progress.task("Scaling", len(matrix)) as advance:
            for block in row_blocks(matrix, 100_000):
                spool.append(self.scaled(block))
                advance(len(block))
        return spool.finish()


@dataclass(frozen=True)
class FittedScaling:
    scaling: Scaling
    method: str  # one of SCALES, "sphere" or "kilometres"; "none" also when "auto" found one unit throughout
    down_weighted: Sequence[int] = ()  # columns
    nearly_empty: Sequence[int] = ()


def _with_points(block: np.ndarray, pairs: list[list[int]]) -> np.ndarray:
    """With each place appended as a point in space, in kilometres. That has no seam, at longitude 180 or anywhere."""
    points = []
    for pair in pairs:
        latitude, longitude = np.radians(block[:, pair].T, dtype=np.float64)
        across = EARTH_RADIUS_KM * np.cos(latitude)
        points += [across * np.cos(longitude), across * np.sin(longitude), EARTH_RADIUS_KM * np.sin(latitude)]
    return np.column_stack([block, *points]) if points else block


def radians(pair: Sequence[int]) -> FittedScaling:
    zeros = np.zeros(2)
    return FittedScaling(Scaling(np.array(pair), zeros, zeros, zeros, zeros + 180 / np.pi), "sphere")


def fit_scaling(values: TableValues, method: str) -> FittedScaling:
    """Fit on a fixed sample of the rows."""
    matrix, fields = values.matrix, values.fields
    pairs = places(fields) if method == "auto" else []
    size = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // matrix.shape[1], 1000))
    rows = matrix if len(matrix) <= size else matrix[np.sort(draw_positions(len(matrix), size, 0))]
    sample = _with_points(np.array(rows, np.float64), pairs)
    widths = [entry.width for entry in fields] + [1] * 3 * len(pairs)
    levels = np.repeat([entry.kind == "category" for entry in fields] + [False] * 3 * len(pairs), widths)
    # A category's indicators go together.
    owners = np.where(levels, np.repeat(np.cumsum([0, *widths[:-1]]), widths), np.arange(len(levels)))
    lowest = np.append(values.tally.lowest, np.fmin.reduce(sample[:, matrix.shape[1] :]))
    highest = np.append(values.tally.highest, np.fmax.reduce(sample[:, matrix.shape[1] :]))

    absent = np.isnan(sample)
    known = np.count_nonzero(~absent, axis=0)
    nearly_empty = ~levels & (known < min(MIN_ROWS, len(sample) / 4))  # its fill would be someone's value
    nearly_empty &= ~nearly_empty.all()
    lowest = np.where(levels & absent.any(axis=0), 0.0, lowest)  # an empty cell is of no category
    sample[absent & (levels | (known == 0))] = 0
    is_kept = ~nearly_empty
    is_kept[np.array(pairs, np.int64).ravel()] = False
    varies = is_kept & (highest > lowest)

    ordered = np.sort(sample, axis=0)
    fill, zeros = np.where(levels, 0.0, blurred_quantile(ordered, 0.5)), np.zeros(len(levels))

    def on(kept: np.ndarray, centre: np.ndarray = zeros, spread: np.ndarray = zeros + 1) -> Scaling:
        return Scaling(np.flatnonzero(kept), fill[kept], zeros[kept], centre[kept], spread[kept], places=pairs)

    with np.errstate(over="ignore", invalid="ignore"):
        span = np.nan_to_num(highest - lowest)
        fitted = FittedScaling(on(is_kept), "none")
        if method == "none" or not varies.any():
            pass
        elif method == "range":
            fitted = FittedScaling(on(varies, lowest, span), method)
        elif method == "standard":
            centre, spread = moments(ordered)
            fitted = FittedScaling(on(varies, centre, np.where(spread > 0, spread, span)), method)
        elif len(pairs) == 1 and not varies[: matrix.shape[1]].any():
            fitted = FittedScaling(on(varies, fill), "kilometres")
        else:
            # Several times the largest size, and a power of two, which says nothing of the row that has it.
            limit = np.ldexp(4.0, np.frexp(np.maximum(-lowest, highest))[1])[varies]
            by_range = replace(on(varies, lowest, span), limit=limit)
            fitted = _automatic(by_range, sample, ordered[:, varies], levels[varies], owners[varies], values) or fitted
    scaling = fitted.scaling
    gaps = np.isnan(sample[:, scaling.columns])
    if not gaps.any():  # only new rows can have any, so a few prototypes will do
        sample, gaps = (each[:: len(each) // _SPARE_ROWS + 1] for each in (sample, gaps))
    if len(scaling.columns) > 1 and (gaps.any() or (len(fields) < WIDE and not any(f.is_embedding for f in fields))):
        prototypes = find_prototypes(scaling.scaled(sample[:, : matrix.shape[1]]), gaps)
        if prototypes is not None:
            of_category = levels[scaling.columns]
            prototypes[:, of_category] = scaling.scaled(np.zeros((1, matrix.shape[1])))[:, of_category]
        scaling = replace(scaling, prototypes=prototypes)
    return replace(fitted, scaling=scaling, nearly_empty=np.flatnonzero(nearly_empty[: matrix.shape[1]]).tolist())


def _automatic(
    by_range: Scaling,
    sample: np.ndarray,
    ordered: np.ndarray,
    levels: np.ndarray,
    owners: np.ndarray,
    values: TableValues,
) -> FittedScaling | None:
    """None if the values are best left alone. `ordered`, `levels` and `owners` follow the kept columns."""
    rows, width = values.matrix.shape
    is_point = by_range.columns >= width
    cofactor = np.where(is_point, 0.0, asinh_cofactors(ordered))
    if not (levels.any() or is_point.any()) and _are_prepared(values.matrix, ordered, cofactor > 0):
        return None
    stepped = levels | (_are_stepped(ordered) & ~is_point)
    asinh_transform(ordered, cofactor)
    centre, spread = winsorised_moments(ordered)
    spread = np.where(spread > 0, spread, by_range.spread)
    steps = np.where(levels, np.sqrt(2), usual_steps(ordered))  # two indicators change together
    steps = np.where(stepped, np.where(steps > 0, steps, by_range.spread), 0.0)
    plain = ~(stepped | is_point)
    if plain.any() and not cofactor[plain].any() and _are_alike(ordered[:, plain], spread[plain]):
        spread[plain] = np.sort(spread[plain]).mean()
    for place in range(len(by_range.places)):
        point = (by_range.columns - width) // 3 == place
        spread[point] = np.sqrt((spread[point] ** 2).sum() / 2)  # it counts as two columns, and keeps its shape
    spread = np.where(levels, steps / 2, np.maximum(spread, steps / 2))  # a rare value weighs as an even flag does
    scaling = replace(by_range, cofactor=cofactor, centre=centre, spread=spread)
    weights = step_weights(scaling.scaled(sample[:, :width]), steps / spread, owners, rows)
    return FittedScaling(replace(scaling, spread=spread / weights), "auto", scaling.columns[weights < 0.9].tolist())


def _are_stepped(ordered: np.ndarray) -> np.ndarray:
    return 5 * usual_steps(ordered) > winsorised_moments(ordered)[1]


def _are_prepared(matrix: np.ndarray, ordered: np.ndarray, heavy: np.ndarray) -> bool:
    """Whether the columns are coordinates, pixels, components or an embedding, which scaling would distort."""
    spread = winsorised_moments(ordered)[1]
    if len(spread) < WIDE:
        stepped = _are_stepped(ordered)
        has_codes = (stepped & _are_whole(ordered)).any() and not stepped.all()  # a flag or a count among measurements
        share_unit = not (heavy.any() or has_codes) and _are_alike(ordered, spread)
    else:
        usual = np.median(spread)
        low, high = quantiles(ordered, [0.25, 0.75])
        odd = (spread / 10 > usual) | ((spread < usual / 10) & (low < high))  # the edge of a picture is mostly blank
        share_unit = bool(not odd.any() and heavy.mean() < 0.25)
    if share_unit or min(ordered.shape) < 3:
        return share_unit
    return _have_unit_length(matrix[:1000]) or _are_components(matrix, ordered)


def _have_unit_length(rows: np.ndarray) -> bool:
    return bool((np.abs(np.linalg.norm(rows, axis=1) - 1) < 0.01).all())


def _are_components(matrix: np.ndarray, ordered: np.ndarray) -> bool:
    """Whether the columns are centred exactly, and have spreads that fall without a jump."""
    centre, spread = moments(ordered)
    ascending = np.sort(spread)
    if not ((np.abs(centre) < spread / 10).all() and (ascending[1:] / 4 < ascending[:-1]).all()):
        return False
    means = sum(block.sum(axis=0, dtype=np.float64) for block in row_blocks(matrix)) / len(matrix)
    return len(spread) == matrix.shape[1] and bool((np.abs(means) < spread / 1000).all())


def _are_alike(ordered: np.ndarray, spread: np.ndarray) -> bool:
    """Whether the spreads allow one unit. Measurements on overlapping ranges may differ more, as in a long strip."""
    low, high = quantiles(ordered, [0, 1])
    widest = spread.argmax()
    are_measured = not _are_whole(ordered).any()
    overlap = (low <= high[widest]).all() and (high >= low[widest]).all()
    return bool(spread.max() / (8 if are_measured and overlap else 4) <= spread.min())


def _are_whole(ordered: np.ndarray) -> np.ndarray:
    return ~(np.abs(ordered - np.rint(ordered)) > 0).any(axis=0)
