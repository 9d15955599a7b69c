"""New rows take the label of the nearest training row."""

from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.ants.rows import batches
from gpuclust.backends import Array, Backend
from gpuclust.geometry.neighbors import nearest_row
from gpuclust.geometry.space import zero_rows
from gpuclust.validation import finite_rows


def nearest_labels(training: Any, labels: Array, matrix: Any, metric: str, backend: Backend) -> Array:
    """(n,) int32, -1 for rows with no place. Both matrices are read in batches; ties go to the earlier training row."""
    xp = backend.xp
    found = xp.full(len(matrix), -1, np.int32)
    with progress.task("Assigning rows", len(matrix)) as advance:
        for batch in batches(range(len(matrix)), matrix.shape[1], backend):
            rows = finite_rows(matrix[batch], backend, batch.start)
            placed = xp.flatnonzero(~zero_rows(rows, metric, backend))
            if placed.size:
                found[batch.start + placed] = _search(training, labels, rows[placed], metric, backend)
            advance(len(rows))
    return found


def _search(training: Any, labels: Array, rows: Array, metric: str, backend: Backend) -> Array:
    xp = backend.xp
    least, found = xp.full(len(rows), np.inf), xp.full(len(rows), -1, np.int32)
    for batch in batches(range(len(training)), training.shape[1], backend):
        known = backend.arrays.adopt(labels[batch])
        if (is_labelled := known >= 0).any():
            distances, nearest = nearest_row(finite_rows(training[batch], backend)[is_labelled], rows, metric, backend)
            found = xp.where(distances < least, known[is_labelled][nearest], found)
            least = xp.minimum(distances, least)
    return found
