"""The user's rows as objects, read in parts so that a large matrix is never loaded whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.core.jobs import Part, Workers, batches
from gpuclust.core.validation import finite_rows
from gpuclust.geometry.points import row_magnitudes

_WORKING_BYTES_PER_VALUE = 40  # the rows, their float64 copies and their points


@dataclass(frozen=True)
class Objects:
    """The rows that take part: all but the zero rows under the cosine metric."""

    matrix: Any
    kept: np.ndarray | None  # their row numbers; None for all

    def __len__(self) -> int:
        return self.matrix.shape[0] if self.kept is None else len(self.kept)

    def part(self, which: slice | np.ndarray) -> Part:
        """`which` is a stretch of objects, or ascending numbers."""
        return Part(self.matrix, which if self.kept is None else self.kept[which])

    def read(self, numbers: np.ndarray, backend: Backend) -> Array:
        ascending, places = np.unique(numbers, return_inverse=True)
        return finite_rows(self.part(ascending).read(), backend)[backend.arrays.asarray(places)]

    def batches(self, workers: Workers) -> list[slice]:
        """Stretches of all the objects, each small enough for a job."""
        spans = batches(self.matrix, _WORKING_BYTES_PER_VALUE * self.matrix.shape[1] + 256, workers)
        if self.kept is None:
            return spans
        spans = [slice(*np.searchsorted(self.kept, [span.start, span.stop]).tolist()) for span in spans]
        return [span for span in spans if span.start < span.stop]

    def spread(self, values: Array, backend: Backend) -> Array:
        """One entry for each object as one for each row, with -1 for the rows left out."""
        values = backend.arrays.asarray(values)
        if self.kept is None:
            return values
        spread = backend.xp.full((self.matrix.shape[0], *values.shape[1:]), -1, values.dtype)
        spread[backend.arrays.asarray(self.kept)] = values
        return spread


def find_objects(matrix: Any, metric: str, workers: Workers) -> Objects:
    """Check that the values are finite, and find the rows that have a place under `metric`."""
    sizes = row_magnitudes(matrix, workers)
    if metric != "cosine" or sizes.all():
        return Objects(matrix, None)
    return Objects(matrix, to_host(workers.backend.xp.flatnonzero(sizes)))
