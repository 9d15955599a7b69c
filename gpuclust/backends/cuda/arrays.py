"""Device arrays."""

from typing import Any

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel, pointer_type
from gpuclust.backends.memory import capped
from gpuclust.backends.protocol import Array

ADD_AT = Kernel(
    "common/scatter.cu",
    "add_at",
    [(index, value) for index in ("int", "long long") for value in ("int", "long long")],
)
MINIMUM_AT = Kernel("common/scatter.cu", "minimum_at", ADD_AT.instances)


def available_bytes() -> int:
    pool = cp.get_default_memory_pool()
    free = cp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return capped(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


def asarray(array: Any) -> Array:
    if isinstance(array, np.ndarray) or hasattr(array, "__cuda_array_interface__"):
        return cp.asarray(array)
    return cp.from_dlpack(array)


def csr_matrix(values: Array, columns: Array, row_starts: Array, shape: tuple[int, int]) -> Any:
    from cupyx.scipy import sparse

    return sparse.csr_matrix((values, columns, row_starts), shape=shape)


def add_at(target: Array, index: Array, values: Array) -> None:
    _scatter(ADD_AT, target, index, _spread(values, index, target))


def minimum_at(target: Array, index: Array, values: Array) -> None:
    values = _spread(values, index, target)
    if target.dtype == np.float64:  # non-negative doubles order as their bits do
        target, values = target.view(np.int64), values.view(np.int64)
    _scatter(MINIMUM_AT, target, index, values)


def _spread(values: Array, index: Array, target: Array) -> Array:
    return cp.ascontiguousarray(cp.broadcast_to(cp.asarray(values, dtype=target.dtype), index.shape))


def _scatter(kernel: Kernel, target: Array, index: Array, values: Array) -> None:
    kernel[pointer_type(index), pointer_type(target)].each(
        index.size, target, cp.ascontiguousarray(index), values, np.int64(index.size)
    )
