"""Which index suits the GPU, and at what sizes."""

import math
from functools import partial

import cupy as cp
import numpy as np

from gpuclust.backends.cuda import rows, wide_index
from gpuclust.backends.cuda.direct_index import DirectIndex
from gpuclust.backends.cuda.gate import Gate
from gpuclust.backends.cuda.launch import ROW_DTYPES
from gpuclust.backends.cuda.tile_index import SWEEP_ON_TENSOR_CORES, TileIndex, even_tiling
from gpuclust.backends.cuda.tree_index import COMPILED_DIMENSIONS, BvhIndex
from gpuclust.backends.cuda.wide_index import WideIndex, trial_answers, trial_rows
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors, Tiling

_SCALES_OF_STRAYS = 3


def prefers_tree(n: int, d: int) -> bool:
    return d <= COMPILED_DIMENSIONS[-1]


def lie_thin(points: Array) -> bool:
    return False


def reads_as_is(dtype: np.dtype, d: int) -> bool:
    if (name := np.dtype(dtype).name) in HALF_GATES:
        return d >= wide_index.FEWEST_DIMENSIONS and HALF_GATES[name].is_open()
    return name in ("float32", "float64")


def tile_rows(n: int, d: int) -> int:
    # A level of splitting takes as long as filtering 3e9 pairs. Growing with the root of n keeps the table of tile
    # pairs linear in n.
    return n if n <= 16384 else max(8192, 6 * math.isqrt(n))


def lists_for_tree(index: DirectIndex | BvhIndex, k: int, may_stop_short: bool = True) -> Neighbors:
    return index.nearest(k)


def list_length(n: int, d: int) -> int:
    # On sentence embeddings, lists of 6 left 62% of a sweep to the searches for other components, and lists of 24 left
    # 12%. Beside the products of such wide rows, longer lists cost little.
    return 24 if d >= 256 and n > 16384 else 6


def tree_index(points: Array) -> BvhIndex:
    return BvhIndex(points)


def tile_index(points: Array, partition: Tiling) -> DirectIndex:
    return DirectIndex(points, partial(_arrange, points, partition))


def _arrange(points: Array, partition: Tiling) -> TileIndex:
    index = (WideIndex if points.shape[1] in wide_index.DIMENSIONS else TileIndex)(points, partition)
    for _ in range(_SCALES_OF_STRAYS):
        if (finer := index.with_strays_apart()) is None:
            break
        index = finer
    return index


def _agrees_with_float32(dtype: str) -> bool:
    def answers(points: Array) -> list[np.ndarray]:
        whole = even_tiling(len(points))
        sides = rows.split_sides(points, whole.order, whole.starts, cp.asarray([True]))
        passes = (rows.magnitudes(points), rows.unit_rows(points), rows.first_copies(points), sides)
        return [
            np.array(rows.all_finite(points)),
            *(array.get() for array in passes),
            *trial_answers(TileIndex, points)[1],
        ]

    narrow = trial_rows(dtype)
    return all(map(np.array_equal, answers(narrow), answers(cp.asarray(narrow.get().astype(np.float32)))))


HALF_GATES = {
    dtype: Gate(f"reading {dtype} rows", [SWEEP_ON_TENSOR_CORES, rows.MAGNITUDES], partial(_agrees_with_float32, dtype))
    for dtype in ROW_DTYPES
    if dtype.endswith("16")
}
