"""Device arrays."""

import sys
from contextlib import suppress
from importlib import import_module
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
    pool, free = cp.get_default_memory_pool(), cp.cuda.runtime.memGetInfo()[0]
    if "rmm" in sys.modules and getattr(cp.cuda.get_allocator(), "__module__", "").startswith("rmm"):
        return capped(_room_under_rmm(free))
    free += pool.free_bytes()
    return capped(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


def _room_under_rmm(free: int) -> int:
    """Importing cuDF or cuML hands CuPy's arrays to RMM, whose pool tells its size but not how much of it is in use.

    So ask for blocks. One that is larger than the device's free memory can only come from within the pool.
    """
    resource = import_module("rmm.mr").get_current_device_resource()
    while resource is not None and not hasattr(resource, "pool_size"):
        resource = getattr(resource, "upstream_mr", None)
    size = 0 if resource is None else resource.pool_size()
    while (size := size * 7 // 8) > free:
        with suppress(MemoryError):
            cp.empty(size, np.uint8)
            return size
    return free


def asarray(array: Any) -> Array:
    if isinstance(array, np.ndarray | cp.ndarray):
        return cp.asarray(array)
    if hasattr(type(array), "to_cupy"):  # a cuDF frame or series
        return cp.asarray(array.to_cupy())
    # DLPack waits for the producer's stream, which PyTorch's array interface does not name, and knows bfloat16.
    # It leaves an array on its own GPU, and asarray brings it to ours.
    return cp.asarray(cp.from_dlpack(array) if hasattr(array, "__dlpack__") else array)


def csr_matrix(values: Array, columns: Array, row_starts: Array, shape: tuple[int, int]) -> Any:
    from cupyx.scipy import sparse

    return sparse.csr_matrix((values, columns, row_starts), shape=shape)


def argmax_of_rows(matrix: Array) -> Array:
    # Along a contiguous axis, CuPy would compile for seconds, and again for other lengths.
    return cp.ascontiguousarray(matrix.T).argmax(axis=0)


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
