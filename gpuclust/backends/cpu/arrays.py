"""Host arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends.host import free_memory
from gpuclust.backends.memory import capped
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.arrays import to_host


def available_bytes() -> int:
    return capped(free_memory())


def asarray(array: Any) -> Array:
    return to_host(array)


def csr_matrix(values: Array, columns: Array, row_starts: Array, shape: tuple[int, int]) -> Any:
    return sparse.csr_matrix((values, columns, row_starts), shape=shape)


def argmax_of_rows(matrix: Array) -> Array:
    return matrix.argmax(axis=1)


def add_at(target: Array, index: Array, values: Array) -> None:
    # ufunc.at takes its fast path only when no cast is needed.
    np.add.at(target, index, np.asarray(values, target.dtype))


def minimum_at(target: Array, index: Array, values: Array) -> None:
    np.minimum.at(target, index, np.asarray(values, target.dtype))
