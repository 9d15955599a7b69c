"""Which index suits the GPU, and at what sizes."""

import math
from functools import partial

import numpy as np

from gpuclust.backends.cuda import rows as passes
from gpuclust.backends.cuda import wide_index
from gpuclust.backends.cuda.direct_index import DirectIndex
from gpuclust.backends.cuda.launch import ROW_DTYPES
from gpuclust.backends.cuda.tile_index import SWEEP_ON_TENSOR_CORES, TileIndex
from gpuclust.backends.cuda.tree_index import COMPILED_DIMENSIONS, BvhIndex
from gpuclust.backends.cuda.units import UnitRows
from gpuclust.backends.cuda.wide_index import WideIndex
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors, Tiling

_SCALES_OF_STRAYS = 3


def prefers_tree(n: int, d: int) -> bool:
    return d <= COMPILED_DIMENSIONS[-1]


def lie_thin(points: Array) -> bool:
    return False


def minds_copies(n: int, d: int) -> bool:
    # Looking for them is a quarter of a small search, which can afford to decide all its pairs in float64.
    return n * n * max(d, 32) > 4e9


def reads_as_is(dtype: np.dtype, d: int) -> bool:
    name = np.dtype(dtype).name
    return name in ("float32", "float64") or (name in ROW_DTYPES and _suits_any_storage(d))


def scales_on_reading(dtype: np.dtype, d: int) -> bool:
    return np.dtype(dtype).itemsize < 8 and _suits_any_storage(d)


def _suits_any_storage(d: int) -> bool:
    return d >= wide_index.DIMENSIONS.start and SWEEP_ON_TENSOR_CORES.can_run()


def unit_points(rows: Array) -> Array:
    return UnitRows.of(rows) if scales_on_reading(rows.dtype, rows.shape[1]) else passes.unit_rows(rows)


def tile_rows(n: int, d: int) -> int:
    # A level of splitting takes as long as filtering 3e9 pairs. Growing with the root of n keeps the table of tile
    # pairs linear in n.
    return n if n <= 16384 else max(8192, 6 * math.isqrt(n))


def lists_for_tree(index: DirectIndex | BvhIndex, k: int, may_stop_short: bool = True) -> Neighbors:
    return index.nearest(k)


def list_length(n: int, d: int) -> int:
    # On sentence embeddings, lists of 6 left 62% of a sweep to the searches for other components. Lists of 24 or more
    # cost more to keep than they saved.
    return 16 if d >= 256 and n > 16384 else 6


def tree_index(points: Array) -> BvhIndex:
    return BvhIndex(points)


def tile_index(points: Array, partition: Tiling) -> DirectIndex:
    return DirectIndex(points, partial(_arrange, partition))


def _arrange(partition: Tiling, points: Array) -> TileIndex:
    index = (WideIndex if points.shape[1] in wide_index.DIMENSIONS else TileIndex)(points, partition)
    for _ in range(_SCALES_OF_STRAYS):
        if (finer := index.with_strays_apart()) is None:
            break
        index = finer
    return index
