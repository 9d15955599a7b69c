"""The one coordinate space: rows under a metric as points whose squared Euclidean distances are safe to compute."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import Array, Backend, count_true
from gpuclust.core.validation import finite_rows
from gpuclust.errors import InputError

# Values are left alone while the largest lies in this range, where its square fits float32 with room to spare.
_SAFE_MAGNITUDES = (2.0**-20, 2.0**50)
_RESCALED_EXPONENT = 40
# Past this ratio, squared distances among the smaller rows would underflow even in float64.
_WIDEST_SPAN = 1e120
_LARGEST_VALUE = 1e300  # leaves room for any distance, and sums of them, to stay finite
_SAFE_SPREADS = (2.0**-20, 2.0**10)
_FARTHEST_ORIGIN = 32  # in spreads
_BLOCK_VALUES = 1 << 24


@dataclass(frozen=True)
class Space:
    """point = row * 2**exponent - origin. Ordinary rows are their own points, and are not copied.

    Under cosine the point is the row at length 1. Under haversine it is the place on the unit sphere.
    """

    metric: str = "euclidean"
    exponent: int = 0
    origin: np.ndarray | None = None
    is_double: bool = False  # then float32 rows give float64 points

    def transform(self, rows: Any, backend: Backend) -> Any:
        """The points of a batch. Rows of zeros stay zero under cosine, and sparse rows stay sparse if they can."""
        dtype = np.float64 if self.is_double else rows.dtype
        if sparse.issparse(rows):
            if self.origin is not None:
                return self.transform(rows.toarray(), backend)
            rows = rows.astype(dtype)
            rows.data = _unit_values(rows) if self.metric == "cosine" else np.ldexp(rows.data, self.exponent)
            return rows
        if self.metric == "cosine":
            return _unit_rows(rows, dtype, backend)
        points = rows.astype(dtype, copy=False)
        if self.metric == "haversine":
            return _on_sphere(points, backend.xp)
        if self.exponent:
            points = backend.xp.ldexp(points, np.int32(self.exponent))
        return points if self.origin is None else points - backend.arrays.asarray(self.origin.astype(dtype))

    def search_points(self, rows: Array, backend: Backend) -> Array:
        """`transform` for a space of `choose_space`. The points are for the searches alone: see `unit_points`."""
        return backend.search.unit_points(rows) if self.metric == "cosine" else self.transform(rows, backend)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Host points in the user's coordinates; under cosine, at their own length."""
        return np.ldexp(points if self.origin is None else points + self.origin, -self.exponent)

    def distance(self, squared: Any) -> Any:
        """Squared distances between points, as distances between the user's rows."""
        if self.metric == "cosine":
            return squared / 2
        if self.metric == "haversine":
            return 2 * np.arcsin(np.minimum(np.sqrt(squared) / 2, 1))
        return np.ldexp(np.sqrt(squared), np.int32(-self.exponent)) if self.exponent else np.sqrt(squared)

    def squared_limit(self, radius: float | None) -> float:
        """The largest squared distance that is reported as at most `radius`."""
        if radius is None:
            return math.inf
        # Floats from 0 to infinity ascend as their bits do.
        floats = range(int(np.float64(np.inf).view(np.int64)) + 1)
        with np.errstate(over="ignore"):
            beyond = bisect_right(
                floats, float(radius), key=lambda bits: self.distance(np.int64(bits).view(np.float64))
            )
        return float(np.int64(beyond - 1).view(np.float64))

    def holds(self, rows: Array, backend: Backend) -> bool:
        """Whether a space of `choose_space` can take these finite rows too."""
        with np.errstate(over="ignore"):
            return bool(np.ldexp(float(backend.rows.magnitudes(rows).max()), self.exponent) <= _SAFE_MAGNITUDES[1])

    def check(self, first_row: int, rows: Any, backend: Backend) -> None:
        """Refuse values that are not finite, or whose squares would not be."""
        values = rows.data if sparse.issparse(rows) else rows
        if values.size == 0:
            return
        size = max(float(values.max()), -float(values.min()))
        if not math.isfinite(size):
            finite_rows(rows, backend, first_row)
        if self.metric != "cosine" and size and math.log2(size) + self.exponent > headroom(rows.dtype):
            row, column = divmod(int(abs(rows).argmax()), rows.shape[1])
            raise InputError(
                f"X has a value of size {size:g} at row {first_row + row}, column {column}: "
                f"too far beyond the other rows for distances in {rows.dtype}"
            )


def point_width(metric: str, dtype: Any, d: int, backend: Backend) -> int:
    """The bytes that `search_points` takes for each value of such rows, at most."""
    if metric == "cosine" and not backend.search.scales_on_reading(dtype, d):
        return 8
    return 12 if metric == "haversine" else np.dtype(dtype).itemsize


def headroom(dtype: Any) -> int:
    """The binary exponent of the largest coordinate whose squared distances stay finite."""
    return np.finfo(dtype).maxexp // 2 - 10


def _unit_rows(rows: Array, dtype: Any, backend: Backend) -> Array:
    """They are worked out in float64, of which narrower points never hold more than a block."""
    if dtype == np.float64 or rows.size <= _BLOCK_VALUES:
        return backend.rows.unit_rows(rows).astype(dtype, copy=False)
    points, step = backend.xp.empty(rows.shape, dtype), math.ceil(_BLOCK_VALUES / rows.shape[1])
    for first in range(0, len(rows), step):
        points[first : first + step] = backend.rows.unit_rows(rows[first : first + step])
    return points


def _unit_values(rows: Any) -> np.ndarray:
    rows.sum_duplicates()
    row_of = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    largest = abs(rows).max(axis=1).toarray().ravel()
    values = rows.data / np.where(largest > 0, largest, 1)[row_of]
    lengths = np.sqrt(np.bincount(row_of, values * values, rows.shape[0]))
    return (values / np.maximum(lengths, 1)[row_of]).astype(rows.dtype)


def _on_sphere(places: Array, xp: Any) -> Array:
    """The chord between two such points grows with their great-circle distance, so searches stay exact."""
    if places.shape[1] != 2:
        raise InputError(f"metric='haversine' takes 2 columns, latitude and longitude, not {places.shape[1]}")
    latitude, longitude = places[:, 0], places[:, 1]
    if (largest := float(abs(latitude).max())) > float(np.float32(np.pi / 2)):
        raise InputError(
            f"X has a latitude of size {largest:g}, beyond the pole: metric='haversine' takes latitude, "
            "then longitude, in radians (numpy.radians converts degrees)"
        )
    ring = xp.cos(latitude)
    return xp.stack([ring * xp.cos(longitude), ring * xp.sin(longitude), xp.sin(latitude)], axis=1)


def centered_space(sample: Any, metric: str) -> Space:
    """For sums and products of rows: near the origin and of moderate size, as judged from a few finite host rows.

    Medians keep outliers from deciding it.
    """
    is_double = sample.dtype == np.float64
    if metric != "euclidean":
        return Space(metric, is_double=is_double)
    keep_sparse = sparse.issparse(sample)
    sample = sample.astype(np.float64) / 4  # leaves room for differences of the largest floats
    middle = np.zeros(1) if keep_sparse else np.quantile(sample, 0.5, axis=0, method="lower")
    offsets = abs(sample).max(axis=1).toarray() if keep_sparse else abs(sample - middle).max(axis=1)
    offset = float(abs(middle).max())
    spread = float(np.median(offsets[offsets > 0])) if offsets.any() else offset or 1.0
    exponent = 0 if _SAFE_SPREADS[0] <= spread <= _SAFE_SPREADS[1] else -math.frexp(spread)[1]
    if offset / _FARTHEST_ORIGIN <= spread:
        return Space(metric, exponent, None, is_double)
    # A median is some row's value, and a model may keep the origin: so it keeps no digit finer than the spread.
    step = math.ldexp(1, math.frexp(spread)[1])
    return Space(metric, exponent, np.ldexp(middle - np.fmod(middle, step), exponent + 2), is_double)


def choose_space(metric: str, backend: Backend, *matrices: Array) -> Space:
    """For exact searches: a space that holds the rows of all `matrices`, and rounds no Euclidean one."""
    magnitudes = [backend.rows.magnitudes(rows) for rows in matrices if metric == "euclidean"]
    return space_for(metric, backend, magnitudes, lambda holder, row: matrices[holder][row])


def space_for(metric: str, backend: Backend, magnitudes: list[Array], read: Callable[[int, int], Array]) -> Space:
    """`choose_space` from each matrix's row magnitudes. read(matrix number, row) is needed only for an error."""
    if metric != "euclidean":
        return Space(metric, is_double=True)
    largest, holder = max((float(sizes.max()), number) for number, sizes in enumerate(magnitudes))
    if largest == 0 or _SAFE_MAGNITUDES[0] <= largest <= _SAFE_MAGNITUDES[1]:
        return Space(metric)
    sizes = backend.xp.concatenate(magnitudes)
    dwarfed = count_true((sizes > 0) & (sizes < largest / _WIDEST_SPAN))
    if largest > _LARGEST_VALUE or dwarfed > 1:
        row = int(magnitudes[holder].argmax())
        column = int(abs(read(holder, row)).argmax())
        fault = f"the limit is {_LARGEST_VALUE:g}" if dwarfed <= 1 else f"other rows are {_WIDEST_SPAN:g} times smaller"
        raise InputError(f"X has a value of size {largest:g} at row {row}, column {column}, and {fault}")
    return Space(metric, _RESCALED_EXPONENT - math.frexp(largest)[1], is_double=True)


def zero_rows(rows: Array, metric: str, backend: Backend) -> Array:
    """(n,) bool: the rows that have no direction, and so no place, under the cosine metric."""
    if metric == "cosine":
        return backend.rows.magnitudes(rows) == 0
    return backend.xp.zeros(len(rows), bool)


def refuse_unplaced(rows: Array, first_row: int, metric: str, backend: Backend) -> None:
    """For searches, which have no label -1 to give: refuse a batch if one of its rows has no point."""
    refuse_zero_rows(zero_rows(rows, metric, backend), first_row)
    if metric == "haversine":
        _on_sphere(rows, backend.xp)


def refuse_zero_rows(is_zero: Array | None, first_row: int = 0) -> None:
    if is_zero is not None and count_true(is_zero):
        raise InputError(f"row {first_row + int(is_zero.argmax())} of X is all zeros, so it has no cosine distance")
