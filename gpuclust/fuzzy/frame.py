"""The coordinates that distances are computed in: near the origin and of moderate size."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import Array, Backend, to_host
from gpuclust.core.validation import finite_rows
from gpuclust.errors import InputError

# Ordinary data is used as it is, so that it is never copied.
_SAFE_SPREADS = (2.0**-20, 2.0**10)
_FARTHEST_ORIGIN = 32  # in spreads


@dataclass(frozen=True)
class Frame:
    """point = row * 2**exponent - origin. Under the cosine metric it is the row at length 1."""

    metric: str = "euclidean"
    exponent: int = 0
    origin: np.ndarray | None = None
    is_double: bool = False  # then new float32 rows are placed in float64 too

    def transform(self, rows: Any, backend: Backend) -> Any:
        if sparse.issparse(rows):
            if self.origin is not None:
                return self.transform(rows.toarray(), backend)
            rows = rows.copy()
            rows.data = _unit_values(rows) if self.metric == "cosine" else np.ldexp(rows.data, self.exponent)
            return rows
        if self.metric == "cosine":
            return backend.rows.unit_rows(rows).astype(rows.dtype, copy=False)
        if self.exponent:
            rows = backend.xp.ldexp(rows, np.int32(self.exponent))
        return rows if self.origin is None else rows - backend.arrays.asarray(self.origin.astype(rows.dtype))

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Host points in the user's coordinates."""
        return np.ldexp(points if self.origin is None else points + self.origin, -self.exponent)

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


def choose_frame(sample: Any, metric: str) -> Frame:
    """The frame for data that a few host rows stand for. Medians keep outliers from deciding it."""
    is_double = sample.dtype == np.float64
    if metric == "cosine":
        return Frame(metric, is_double=is_double)
    keep_sparse = sparse.issparse(sample)
    sample = sample.astype(np.float64) / 4  # leaves room for differences of the largest floats
    middle = np.zeros(1) if keep_sparse else np.quantile(sample, 0.5, axis=0, method="lower")
    offsets = abs(sample).max(axis=1).toarray() if keep_sparse else abs(sample - middle).max(axis=1)
    offset = float(abs(middle).max())
    spread = float(np.median(offsets[offsets > 0])) if offsets.any() else offset or 1.0
    exponent = 0 if _SAFE_SPREADS[0] <= spread <= _SAFE_SPREADS[1] else -math.frexp(spread)[1]
    origin = np.ldexp(middle, exponent + 2) if offset / _FARTHEST_ORIGIN > spread else None
    return Frame(metric, exponent, origin, is_double)


def headroom(dtype: Any) -> int:
    """The binary exponent of the largest coordinate whose squared distances stay finite."""
    return np.finfo(dtype).maxexp // 2 - 10


def has_direction(points: Any, backend: Backend) -> Array:
    """(n,) bool: False for the zero rows, which the cosine metric cannot place."""
    if sparse.issparse(points):
        return to_host(abs(points).sum(axis=1)) > 0
    return backend.rows.magnitudes(points) > 0


def _unit_values(rows: Any) -> np.ndarray:
    rows.sum_duplicates()
    row_of = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    largest = abs(rows).max(axis=1).toarray().ravel()
    values = rows.data / np.where(largest > 0, largest, 1)[row_of]
    lengths = np.sqrt(np.bincount(row_of, values * values, rows.shape[0]))
    return (values / np.maximum(lengths, 1)[row_of]).astype(rows.dtype)
