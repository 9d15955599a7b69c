"""The centre sums of fuzzy c-means as two products on tensor cores, for many centres in many columns."""

import math

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel, current_device
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.backends.protocol.streams import RowStream

SPLIT_ROWS, MULTIPLY_DISTANCES, WEIGH_ROWS, MULTIPLY_SUMS, ADD_SLABS = (
    Kernel("fuzzy/products.cu", name, min_capability=80)
    for name in ("split_rows", "multiply_distances", "weigh_rows", "multiply_sums", "add_slabs")
)

SIDE = 128
_WARP, _THREADS, _SHARED_BYTES = 32, 256, 96 * 1024
_MOST_SLAB_ROWS = 4096


def suits(rows: RowStream, model: Model) -> bool:
    """Whether padding to whole tiles leaves the products ahead of the fused kernel."""
    k, d = model.centers.shape
    return rows.dtype == np.float32 and k >= SIDE and d >= SIDE // 2 and MULTIPLY_SUMS.can_run()


def center_sums(rows: RowStream, weights: Array | None, model: Model) -> np.ndarray | None:
    """None if the range of float16 cannot give float32 accuracy on these rows."""
    (k, d), n = model.centers.shape, rows.shape[0]
    padded_k, pitch = _padded(k), _padded(d) // 4
    tiles = _padded(d) // SIDE, padded_k // SIDE
    # So many slabs fill the card once.
    slabs = max(1, min(2 * current_device().multiprocessors // math.prod(tiles), _padded(n) // SIDE))
    slab_rows = min(_padded(math.ceil(n / slabs)), _MOST_SLAB_ROWS)
    origin, scale = _usual_center(model.centers)
    centers, on_device = cp.asarray(model.centers.astype(np.float32)), cp.asarray(origin)
    totals = cp.zeros((padded_k, 4 * pitch + 1))

    def split(values: Array) -> tuple[Array, Array]:
        count = _padded(len(values))
        halves, lengths = cp.empty((count, 4 * pitch), np.uint32), cp.empty(count, np.float32)
        shape = map(np.int32, values.shape)
        SPLIT_ROWS[()].each(count * _WARP, values, *shape, on_device, scale, np.int32(pitch), halves, lengths)
        return halves, lengths

    split_centers = split(centers)

    def add_slabs(first: int, points: Array) -> None:
        halves, lengths = split(points)
        pairs = cp.empty((len(halves), padded_k), np.float32)
        MULTIPLY_DISTANCES[()].launch(
            (tiles[1], len(halves) // SIDE),
            _THREADS,
            *(halves, lengths, *split_centers, *map(np.int32, (k, d, pitch)), scale**-2, pairs),
            shared_bytes=_SHARED_BYTES,
        )
        WEIGH_ROWS[()].each(
            len(halves) * _WARP,
            *batch_arguments(first, points, weights),
            *(lengths, centers, np.int32(padded_k), *fuzzifier_arguments(model, rows.dtype), pairs),
        )
        sums = cp.empty((math.ceil(len(halves) / slab_rows), *totals.shape), np.float32)
        MULTIPLY_SUMS[()].launch(
            (*tiles, len(sums)),
            _THREADS,
            *(pairs.view(np.uint32), halves, *map(np.int32, (len(halves), pitch, slab_rows)), sums),
            shared_bytes=_SHARED_BYTES,
        )
        ADD_SLABS[()].each(totals.size, sums, np.int32(len(sums)), np.int64(totals.size), totals)

    def add_batch(first: int, points: Array) -> None:
        for start in range(0, len(points), slabs * slab_rows):
            add_slabs(first + start, points[start : start + slabs * slab_rows])

    for _ in rows.map(add_batch, slab_rows, 4 * (padded_k + 4 * pitch + 2 + totals.size // slab_rows)):
        pass
    sums = totals.get()[:k]
    mass = sums[:, -1].copy()
    # A pull is stored to within 2**-40, which must be little beside each centre's mass. NaN fails here too.
    if not mass.min() >= n * 2.0**-24:
        return None
    sums[:, :d] *= 1 / scale
    sums[:, :d] += mass[:, None] * origin
    sums[:, d] = mass
    return sums[:, : d + 1]


def batch_arguments(first: int, points: Array, weights: Array | None) -> tuple[Array, ...]:
    n, d = points.shape
    return points, np.int32(n), np.int32(d), None if weights is None else weights[first : first + n]


def fuzzifier_arguments(model: Model, dtype: np.dtype) -> tuple[np.generic, ...]:
    exponent = 0 if model.m == 1 else 1 / (model.m - 1)
    return tuple(map(dtype.type, (model.m, exponent, min(model.reach, float(np.finfo(dtype).max)))))


def _usual_center(centers: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """An origin, and the power of two that takes the largest offset of a usual centre from it to about 16."""
    some = centers[:: len(centers) // 16]
    origin = np.median(some, axis=0).astype(np.float32)
    exponent = math.frexp(np.median(abs(some - origin).max(axis=1)))[1]
    return origin, np.float32(2.0 ** np.clip(4 - exponent, -60, 60))


def _padded(count: int) -> int:
    return -(-count // SIDE) * SIDE
