"""New rows take the label of the nearest training row."""

import math
from itertools import product
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend
from gpuclust.backends.memory import limited_to
from gpuclust.core.estimator import like_input, open_matrix
from gpuclust.core.extent import far_rows
from gpuclust.core.jobs import Job, Part, batches, choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.space import zero_rows
from gpuclust.core.validation import finite_rows
from gpuclust.geometry.neighbors import nearest_row, search_seconds

_WORKING_BYTES_PER_VALUE = 32
_WORKING_BYTES_PER_ROW = 256


def nearest_labels(estimator: Any, matrix: Any, radius: float = math.inf) -> Array:
    """(n,) int32; -1 for rows with no place, or no training row within `radius`. Ties go to the earlier one.

    Both `matrix` and the estimator's `training_rows_` are read in batches.
    """
    training = open_matrix(estimator.training_rows_)
    n, d = training.shape
    with limited_to(estimator.memory_limit):
        workers = choose_workers(estimator.backend, search_seconds(n, d, matrix.shape[0]), matrix, training)
        xp, asarray = workers.backend.xp, workers.backend.arrays.asarray
        row_bytes = _WORKING_BYTES_PER_VALUE * matrix.shape[1] + _WORKING_BYTES_PER_ROW
        spans = list(product(batches(matrix, row_bytes, workers), batches(training, row_bytes, workers)))
        jobs = (
            Job(_nearest, Part(matrix, new), new.start, Part(training, known), estimator.metric) for new, known in spans
        )
        labels, found = asarray(estimator.labels_), xp.full(matrix.shape[0], -1, np.int32)
        with progress.task("Assigning rows", len(spans)) as advance:
            for (new, known), result in zip(spans, workers.run(jobs), strict=True):
                distances, nearest = map(asarray, result)
                if known.start == 0:
                    least = xp.full(len(distances), np.inf)
                found[new] = xp.where((distances < least) & (distances <= radius), labels[known][nearest], found[new])
                least = xp.minimum(least, distances)
                advance(1)
        if extent := estimator._extent():
            found[RowSource(matrix, workers).collect(far_rows, extent)] = -1
    return like_input(found, matrix)


def _nearest(new: Any, first_row: int, known: Any, metric: str, backend: Backend) -> tuple[Array, Array]:
    """Each new row's distance to, and index of, the nearest known one; infinity where either side has no place."""
    xp = backend.xp
    distances, nearest = xp.full(len(new), np.inf), xp.zeros(len(new), np.int64)
    (new, placed), (known, known_placed) = _placed(new, first_row, metric, backend), _placed(known, 0, metric, backend)
    if placed.size and known_placed.size:
        distances[placed], index = nearest_row(known, new, metric, backend)
        nearest[placed] = known_placed[index]
    return distances, nearest


def _placed(rows: Any, first_row: int, metric: str, backend: Backend) -> tuple[Array, Array]:
    rows = finite_rows(rows, backend, first_row)
    placed = backend.xp.flatnonzero(~zero_rows(rows, metric, backend))
    return rows if placed.size == len(rows) else rows[placed], placed
