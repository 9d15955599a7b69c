"""Which index suits the GPU, and at what sizes."""

import math
from functools import partial

import cupy as cp
import numpy as np

from gpuclust.backends.cuda import rows as passes
from gpuclust.backends.cuda import wide_index
from gpuclust.backends.cuda.direct_index import DirectIndex
from gpuclust.backends.cuda.gate import Gate
from gpuclust.backends.cuda.launch import ROW_DTYPES
from gpuclust.backends.cuda.tile_index import SWEEP_ON_TENSOR_CORES, TileIndex
from gpuclust.backends.cuda.tree_index import COMPILED_DIMENSIONS, BvhIndex
from gpuclust.backends.cuda.trials import agree, even_tiling, tiled, trial_answers, trial_rows
from gpuclust.backends.cuda.units import DESCRIBE_UNITS, UnitRows
from gpuclust.backends.cuda.wide_index import WideIndex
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


def scales_on_reading(dtype: np.dtype, d: int) -> bool:
    return np.dtype(dtype).itemsize < 8 and d >= wide_index.FEWEST_DIMENSIONS and UNIT_GATE.is_open()


def unit_points(rows: Array) -> Array:
    return UnitRows.of(rows) if scales_on_reading(rows.dtype, rows.shape[1]) else passes.unit_rows(rows)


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
    return DirectIndex(points, partial(_arrange, partition))


def _arrange(partition: Tiling, points: Array) -> TileIndex:
    index = (WideIndex if points.shape[1] in wide_index.DIMENSIONS else TileIndex)(points, partition)
    for _ in range(_SCALES_OF_STRAYS):
        if (finer := index.with_strays_apart()) is None:
            break
        index = finer
    return index


def _answers(points: Array) -> list[np.ndarray]:
    whole, build = even_tiling(len(points)), tiled(TileIndex)
    sides = passes.split_sides(points, whole.order, whole.starts, cp.asarray([True]))
    return [passes.first_copies(points).get(), sides.get(), *trial_answers(build(points), build)]


def _agrees_with_float32(dtype: str) -> bool:
    def answers(points: Array) -> list[np.ndarray]:
        checks = np.array(passes.all_finite(points)), passes.magnitudes(points).get(), passes.unit_rows(points).get()
        return [*checks, *_answers(points)]

    return agree(answers(trial_rows(dtype)), answers(trial_rows("float32")))


def _agrees_with_a_copy() -> bool:
    def nearest(values: Array) -> np.ndarray:
        return tiled(TileIndex)(UnitRows.of(values)).nearest(3).squared.get()

    view = trial_rows("unit")  # first, since its kernel starts the others compiling
    copy = passes.unit_rows(view.source)
    expected, others = _answers(copy), [copy, *map(trial_rows, HALF_GATES)]
    return agree(_answers(view), expected) and all(np.array_equal(nearest(other), expected[2]) for other in others)


UNIT_GATE = Gate("scaling rows as they are read", [SWEEP_ON_TENSOR_CORES, DESCRIBE_UNITS], _agrees_with_a_copy)
HALF_GATES = {
    dtype: Gate(
        f"reading {dtype} rows", [SWEEP_ON_TENSOR_CORES, passes.MAGNITUDES], partial(_agrees_with_float32, dtype)
    )
    for dtype in ROW_DTYPES
    if dtype.endswith("16")
}
