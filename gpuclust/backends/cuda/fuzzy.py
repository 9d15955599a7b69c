"""Launchers of the fuzzy c-means kernels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cupy as cp
import numpy as np

from gpuclust.backends.cuda import fuzzy_products
from gpuclust.backends.cuda.fuzzy_products import batch_arguments, fuzzifier_arguments
from gpuclust.backends.cuda.launch import FLOAT_TYPES, Device, Instance, Kernel, current_device, pointer_type
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.fuzzy import Assignment, Model
from gpuclust.backends.protocol.streams import RowStream

# For each type and number of centres in a warp: the warps whose registers fit one multiprocessor.
_MOST_WARPS = {("float", 16): 12, ("float", 8): 16, ("double", 8): 12}
ADD_CENTER_SUMS = Kernel(
    "fuzzy/sums.cu",
    "add_center_sums",
    [(name, group, wide, warps) for (name, group), warps in _MOST_WARPS.items() for wide in (False, True)],
)
ADD_TOTALS = Kernel("fuzzy/sums.cu", "add_totals")
ASSIGN_ROWS = Kernel("fuzzy/assign.cu", "assign_rows", FLOAT_TYPES)

_WARP, _PACK_BYTES, _TILE_ROWS, _CHUNK_PACKS = 32, 16, 64, 8
_ASSIGN_GROUP_BYTES = 64
_TOTALS_VALUES, _MOST_RUNS = 8, 64
_SPLIT_WARPS = 4
_RESERVED_SHARED_BYTES = 1024  # by the driver, for each block
_MOST_SLAB_TILES = 100
_MOST_TOTALS_BYTES = 1 << 28


@dataclass(frozen=True)
class _Plan:
    """How centres and rows are dealt to blocks. It depends on the card and the whole input's shape alone."""

    kernel: Instance
    group: int  # centres in a warp
    warps: int  # in a block
    splits: int  # blocks that share the centres
    parts: int  # blocks that share the rows
    slab_tiles: int
    shared_bytes: int
    pitch: int


def center_sums(rows: RowStream, weights: Array | None, model: Model) -> np.ndarray:
    sums = fuzzy_products.center_sums(rows, weights, model) if fuzzy_products.suits(rows, model) else None
    return _fused_sums(rows, weights, model) if sums is None else sums


def _fused_sums(rows: RowStream, weights: Array | None, model: Model) -> np.ndarray:
    k, d = model.centers.shape
    plan = _plan(rows.shape[0], d, k, rows.dtype, current_device())
    padded = plan.splits * plan.warps * plan.group
    centers = _packed(model.centers, plan.group, padded, rows.dtype)
    for_assign = (
        _packed(model.centers, _ASSIGN_GROUP_BYTES // rows.dtype.itemsize, k, rows.dtype) if plan.splits > 1 else None
    )
    totals = cp.empty((plan.parts, padded, plan.pitch))
    slab_rows = plan.slab_tiles * _TILE_ROWS

    def add_batch(first: int, points: Array) -> None:
        known = _assign_batch(first, points, None, for_assign, model, False, False) if plan.splits > 1 else None
        plan.kernel.launch(
            (plan.parts, plan.splits),
            plan.warps * _WARP,
            *batch_arguments(first, points, weights),
            centers,
            *fuzzifier_arguments(model, rows.dtype),
            known and known.squared,
            known and known.membership,
            np.int32(plan.slab_tiles),
            np.int32(first // slab_rows),
            totals,
            shared_bytes=plan.shared_bytes,
        )

    for _ in rows.map(add_batch, slab_rows, _output_bytes(rows.dtype) if plan.splits > 1 else 0):
        pass
    sums = cp.empty((padded, plan.pitch))
    threads = _TOTALS_VALUES * min(plan.parts, _MOST_RUNS)
    ADD_TOTALS[()].launch(sums.size // _TOTALS_VALUES, threads, totals, np.int32(plan.parts), np.int64(sums.size), sums)
    on_host = sums.get()
    on_host[:, d] = on_host[:, -2]
    return on_host[:k, : d + 1]


def assign(
    rows: RowStream, weights: Array | None, model: Model, keep_memberships: bool = False
) -> Iterator[Assignment]:
    k = len(model.centers)
    centers = _packed(model.centers, _ASSIGN_GROUP_BYTES // rows.dtype.itemsize, k, rows.dtype)
    return rows.map(
        lambda first, points: _assign_batch(first, points, weights, centers, model, True, keep_memberships),
        _TILE_ROWS,
        2 * _output_bytes(rows.dtype) + 2 * keep_memberships * k * rows.dtype.itemsize,  # two batches are alive
    )


def _assign_batch(
    first: int, points: Array, weights: Array | None, centers: Array, model: Model, measure: bool, keep: bool
) -> Assignment:
    n, k, tiles = len(points), len(model.centers), -(-len(points) // _TILE_ROWS)
    outputs = (
        cp.empty(n, np.int32),
        cp.empty(n, points.dtype),
        cp.empty(n, points.dtype),
        cp.empty((4, tiles)) if measure else None,
        cp.empty((n, k), points.dtype) if keep else None,
    )
    ASSIGN_ROWS[pointer_type(points)].launch(
        tiles,
        _WARP,
        *batch_arguments(first, points, weights),
        centers,
        np.int32(k),
        *fuzzifier_arguments(model, points.dtype),
        *outputs,
    )
    return Assignment(first, *outputs)


def _output_bytes(dtype: np.dtype) -> int:
    return 5 + 2 * dtype.itemsize


def _packed(centers: np.ndarray, group: int, count: int, dtype: np.dtype) -> Array:
    """[group][pack][centre][column] on the device: at least `count` centres, the extra ones infinitely far."""
    (k, d), size = centers.shape, _PACK_BYTES // dtype.itemsize
    padded = np.zeros((-(-count // group) * group, -(-d // size) * size), dtype)
    padded[:k, :d], padded[k:] = centers, np.inf
    packed = cp.empty(padded.size, dtype)
    packed.set(padded.reshape(len(padded) // group, group, -1, size).swapaxes(1, 2).ravel())
    return packed


@lru_cache(64)
def _plan(n: int, d: int, k: int, dtype: np.dtype, device: Device) -> _Plan:
    name, size = "float" if dtype == np.float32 else "double", _PACK_BYTES // dtype.itemsize
    group, warps, splits = _deal_centers(k, name, size, device)
    packs, room, shared_bytes = math.ceil(d / size), _MOST_WARPS[name, group], _shared_bytes(group, warps, size)
    fitting = (device.shared_bytes + _RESERVED_SHARED_BYTES) // (shared_bytes + _RESERVED_SHARED_BYTES)
    resident = device.multiprocessors * min(room // warps, fitting)
    tiles, pitch = math.ceil(n / _TILE_ROWS), packs * size + 2
    parts = max(1, min(resident // splits, tiles, _MOST_TOTALS_BYTES // (8 * splits * warps * group * pitch)))
    slab_tiles = math.ceil(tiles / parts / math.ceil(tiles / parts / _MOST_SLAB_TILES))  # as many slabs for each block
    kernel = ADD_CENTER_SUMS[name, group, packs > _CHUNK_PACKS, _MOST_WARPS[name, group]]
    return _Plan(kernel, group, warps, splits, parts, slab_tiles, shared_bytes, pitch)


def _deal_centers(k: int, name: str, size: int, device: Device) -> tuple[int, int, int]:
    """The cheapest (centres in a warp, warps in a block, blocks that share the centres)."""
    options = []
    for kind, group in _MOST_WARPS:
        groups, room = math.ceil(k / group), _MOST_WARPS[kind, group]
        for warps in {min(groups, room), min(groups, _SPLIT_WARPS)}:
            if kind == name and _shared_bytes(group, warps, size) <= device.shared_bytes:
                splits = math.ceil(groups / warps)
                # Small groups load more for each operation; a split finds distances twice; idle warps hide no latency.
                cost = warps * splits * (group + 2) * (1.7 if splits > 1 else 1) * (room / (room - room % warps)) ** 0.5
                options.append((cost, group, warps, splits))
    return min(options)[1:]


def _shared_bytes(group: int, warps: int, size: int) -> int:
    pulls = warps * _TILE_ROWS * (group // size + 1)
    stage = _TILE_ROWS * (_CHUNK_PACKS + 1) + warps * group * _CHUNK_PACKS
    exchange = 4 * warps * _WARP // size
    return _PACK_BYTES * (pulls + (2 * stage + exchange if warps > 1 else stage))
