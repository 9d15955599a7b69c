"""How far the training rows reach, so that `predict` can tell rows that lie far outside them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.backends.cpu.threads import spans
from gpuclust.core.rows import RowSource, magnitudes

_FEWEST_ROWS = 10  # fewer say little of their range, and their mean says much of them
_CENTER_ROWS = 512
_BULK_SHARE = 0.9
_WIDEST_STEP = 2  # in octaves: a tail that thins out faster than this has ended, and the rows beyond are wild
_MARGIN = 3  # in octaves beyond the tail's end, so 8 to 16 times its distance
_DENSE_VALUES_AT_ONCE = 1 << 19
_LEAST_OCTAVE, _OCTAVES = -1074, 2100


@dataclass(frozen=True)
class Extent:
    """A mean and some powers of two: no row's values.

    A row's octave is the binary exponent of its largest difference from the centre in any column.
    """

    center: np.ndarray | None  # (d,) float64; None for the origin, about which sparse rows lie
    last_octave: int  # of the rows that are in range
    wild_octaves: np.ndarray  # the higher ones in or beside which some training row lies


def measure_extent(rows: RowSource, metric: str) -> Extent | None:
    """None where no row can be far: on a sphere, or where the rows are too few or too alike to have a range."""
    if metric != "euclidean" or len(rows) < _FEWEST_ROWS:
        return None
    center = None if sparse.issparse(rows.matrix) else _trimmed_mean(rows)
    backend, octaves = rows.workers.backend, rows.collect(_octaves, center)
    counts = backend.xp.zeros(_OCTAVES, np.int64)
    backend.arrays.add_at(counts, octaves, 1)
    counts = to_host(counts)
    occupied = np.flatnonzero(counts[1:]) + 1
    if not occupied.size:
        return None
    last = occupied[np.searchsorted(np.cumsum(counts[occupied]), _BULK_SHARE * counts[1:].sum())]
    for octave in occupied:
        last = octave if last < octave <= last + _WIDEST_STEP else last
    beside = np.unique(occupied[:, None] + [-1, 0, 1])
    return Extent(center, int(last) + _MARGIN + _LEAST_OCTAVE, beside[beside > last + _MARGIN] + _LEAST_OCTAVE)


def far_rows(rows: Any, extent: Extent | None, backend: Backend) -> Array:
    """(n,) bool for a batch. For a whole source: `source.collect(far_rows, extent)`."""
    if extent is None:
        return backend.xp.zeros(rows.shape[0], bool)
    is_far = np.arange(_OCTAVES + 1) > extent.last_octave - _LEAST_OCTAVE
    is_far[extent.wild_octaves - _LEAST_OCTAVE] = False
    backend = CPU if sparse.issparse(rows) else backend
    return backend.arrays.asarray(is_far)[_octaves(rows, extent.center, backend)]


def _trimmed_mean(rows: RowSource) -> np.ndarray:
    sample = rows.read(np.linspace(0, len(rows) - 1, min(len(rows), _CENTER_ROWS)).astype(np.int64), CPU)
    quarters = sample.astype(np.float64) / 4  # whose differences cannot overflow
    median = np.sort(quarters, axis=0)[len(quarters) // 2]
    offsets = quarters - median
    bulk = np.argsort(abs(offsets).max(axis=1), kind="stable")[: max(int(_BULK_SHARE * len(offsets)), _FEWEST_ROWS)]
    return 4 * (median + (offsets[bulk] / len(bulk)).sum(axis=0))


def _octaves(rows: Any, center: np.ndarray | None, backend: Backend) -> Array:
    """int32, counted from `_LEAST_OCTAVE`, which is that of the centre itself."""
    xp = backend.xp
    if center is not None and sparse.issparse(rows):
        pieces = spans(rows.shape[0], _DENSE_VALUES_AT_ONCE // rows.shape[1])
        return np.concatenate([_octaves(rows[piece].toarray(), center, backend) for piece in pieces])
    with np.errstate(over="ignore"):
        offsets = rows if center is None else rows - backend.arrays.asarray(center.astype(rows.dtype))
    distances = xp.minimum(magnitudes(offsets, backend), np.finfo(float).max)
    return (xp.frexp(distances)[1] - np.int32(_LEAST_OCTAVE)) * (distances > 0)
