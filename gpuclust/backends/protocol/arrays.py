"""Moving arrays, and the array operations that NumPy and CuPy spell differently."""

from typing import Any, Protocol

import numpy as np

from gpuclust.backends.protocol import Array


class ArrayPrimitives(Protocol):
    def available_bytes(self) -> int:
        """Memory that new arrays may take: what is free, capped by the limit in force."""

    def asarray(self, array: Any) -> Array:
        """A host or device array as this backend's array, copied only if it lives elsewhere."""

    def csr_matrix(self, values: Array, columns: Array, row_starts: Array, shape: tuple[int, int]) -> Any:
        """A sparse matrix of this backend, explicit zeros kept."""

    def argmax_of_rows(self, matrix: Array) -> Array:
        """The first column that holds each row's greatest value."""

    def add_at(self, target: Array, index: Array, values: Array) -> None:
        """target[index] += values with repeats counted. Integers only: their sum has no order."""

    def minimum_at(self, target: Array, index: Array, values: Array) -> None:
        """target[index] = min(target[index], values) over repeats. int32, int64, or float64 that is >= 0."""


def to_host(array: Any) -> np.ndarray:
    """A NumPy array with the contents of either backend's array. NumPy's own files cannot hold bfloat16."""
    if not hasattr(array, "__cuda_array_interface__"):
        return np.asarray(array)
    return array.get().astype(np.float32) if array.dtype.name == "bfloat16" else array.get()
