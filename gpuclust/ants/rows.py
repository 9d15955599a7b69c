"""Reading the user's matrix in batches, so that a memory-mapped one is never loaded whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend, is_on_device, to_host
from gpuclust.geometry.space import zero_rows
from gpuclust.validation import finite_rows

_WORKING_BYTES_PER_VALUE = 40  # the rows, their float64 copies and their points
_MOST_BATCH_BYTES = 1 << 30


def batches(rows: range, columns: int, backend: Backend) -> Iterator[slice]:
    budget = min(backend.arrays.available_bytes() // 4, _MOST_BATCH_BYTES)
    step = max(64, budget // (_WORKING_BYTES_PER_VALUE * columns + 256))
    return (slice(start, min(start + step, rows.stop)) for start in rows[::step])


@dataclass(frozen=True)
class Objects:
    """The rows that take part: all but the zero rows under the cosine metric."""

    matrix: Any
    kept: Array | None  # their row numbers, on the matrix's side; None for all

    def __len__(self) -> int:
        return len(self.matrix if self.kept is None else self.kept)

    def read(self, which: slice | np.ndarray, backend: Backend) -> Array:
        return finite_rows(self.matrix[which if self.kept is None else self.kept[which]], backend)

    def spread(self, values: Array, backend: Backend) -> Array:
        """One entry for each object as one for each row, with -1 for the rows left out."""
        if self.kept is None:
            return values
        spread = backend.xp.full((len(self.matrix), *values.shape[1:]), -1, values.dtype)
        spread[backend.arrays.adopt(self.kept)] = values
        return spread


def find_objects(matrix: Any, metric: str, backend: Backend) -> Objects:
    """Check that the values are finite, and find the rows that have a place under `metric`."""
    xp = backend.xp
    is_zero = xp.concatenate(
        [
            zero_rows(finite_rows(matrix[batch], backend, batch.start), metric, backend)
            for batch in batches(range(len(matrix)), matrix.shape[1], backend)
        ]
    )
    if not is_zero.any():
        return Objects(matrix, None)
    kept = xp.flatnonzero(~is_zero)
    return Objects(matrix, kept if is_on_device(matrix) and is_on_device(kept) else to_host(kept))
