"""Launchers of common/rows.cu."""

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import (
    FLOAT_TYPES,
    POINT_TYPES,
    ROW_TYPES,
    Kernel,
    current_device,
    pointer_type,
    real_type,
)
from gpuclust.backends.protocol import Array

FLAG_NON_FINITE = Kernel("common/rows.cu", "flag_non_finite", ROW_TYPES)
MAGNITUDES = Kernel("common/rows.cu", "magnitudes", ROW_TYPES)
UNIT_ROWS = Kernel("common/rows.cu", "unit_rows", ROW_TYPES)
HASH_ROWS = Kernel("common/rows.cu", "hash_rows", FLOAT_TYPES)
FIND_COPIES = Kernel("common/rows.cu", "find_copies", POINT_TYPES)
FIT_SPLITS = Kernel("common/rows.cu", "fit_splits", POINT_TYPES)
ASSIGN_SIDES = Kernel("common/rows.cu", "assign_sides", POINT_TYPES)
_QUAD, _WARP = 4, 32
_SAMPLE = 512


def all_finite(points: Array) -> bool:
    flag = cp.zeros(1, np.int32)
    threads = min(points.size, 8192 * current_device().multiprocessors)
    FLAG_NON_FINITE[pointer_type(points)].each(threads, points, np.int64(points.size), flag)
    return not int(flag[0])


def magnitudes(points: Array) -> Array:
    out = cp.empty(len(points))
    MAGNITUDES[pointer_type(points)].each(_QUAD * len(points), points, *map(np.int32, points.shape), out)
    return out


def unit_rows(points: Array) -> Array:
    out = cp.empty(points.shape)
    UNIT_ROWS[pointer_type(points)].each(_QUAD * len(points), points, *map(np.int32, points.shape), out)
    return out


def hashes(points: Array) -> Array:
    out = cp.empty((len(points), 2), np.uint64)
    HASH_ROWS[pointer_type(points)].each(_WARP * len(points), points, *map(np.int32, points.shape), out)
    return out


def first_copies(points: Array) -> Array:
    n = len(points)
    table, cell_of_row = cp.full(2 * n + 1, -1, np.int32), cp.empty(n, np.int64)
    FIND_COPIES[pointer_type(points)].each(
        n, points, *map(np.int32, points.shape), table, np.int64(table.size), cell_of_row
    )
    return table[cell_of_row]


def split_sides(points: Array, order: Array, starts: Array, is_open: Array) -> Array:
    n, d, parts = np.int32(len(order)), np.int32(points.shape[1]), len(is_open)
    centres, offsets = cp.zeros((parts, 2, int(d)), real_type(points)), cp.empty(parts)
    sides = cp.empty(int(n), bool)
    FIT_SPLITS[pointer_type(points)].launch(parts, _SAMPLE, points, d, order, starts, is_open, centres, offsets)
    ASSIGN_SIDES[pointer_type(points)].each(
        int(n), points, n, d, order, starts, is_open, np.int32(parts), centres, offsets, sides
    )
    return sides
