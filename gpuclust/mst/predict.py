"""New rows take the label of the nearest training row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend
from gpuclust.geometry.neighbors import nearest_row
from gpuclust.geometry.space import zero_rows
from gpuclust.validation import finite_rows

_WORKING_BYTES_PER_VALUE = 32
_WORKING_BYTES_PER_ROW = 256
_MOST_BATCH_BYTES = 1 << 30


def nearest_labels(training: Any, labels: Array, matrix: Any, metric: str, radius: float, backend: Backend) -> Array:
    """(n,) int32; -1 for rows with no place, or none within `radius`. Ties go to the earlier training row."""
    xp = backend.xp
    found = xp.full(len(matrix), -1, np.int32)
    with progress.task("Assigning rows", len(matrix)) as advance:
        for numbers, rows in _placed_batches(matrix, metric, backend):
            least, label = xp.full(len(rows), np.inf), xp.full(len(rows), -1, np.int32)
            for known, known_rows in _placed_batches(training, metric, backend):
                distances, nearest = nearest_row(known_rows, rows, metric, backend)
                label = xp.where(distances < least, labels[known[nearest]], label)
                least = xp.minimum(distances, least)
            found[numbers] = xp.where(least <= radius, label, np.int32(-1))
            advance(len(rows))
    return found


def _placed_batches(matrix: Any, metric: str, backend: Backend) -> Iterator[tuple[Array, Array]]:
    """(row numbers, rows) in batches that fit, without the rows that have no place under the metric."""
    budget = min(backend.arrays.available_bytes() // 4, _MOST_BATCH_BYTES)
    step = max(64, budget // (_WORKING_BYTES_PER_VALUE * matrix.shape[1] + _WORKING_BYTES_PER_ROW))
    for start in range(0, len(matrix), step):
        rows = finite_rows(matrix[start : start + step], backend, start)
        placed = backend.xp.flatnonzero(~zero_rows(rows, metric, backend))
        if placed.size:
            yield start + placed, rows if placed.size == len(rows) else rows[placed]
