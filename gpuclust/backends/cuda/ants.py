"""Launchers of the ant kernels. None of them waits for the device."""

from collections.abc import Sequence

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.arrays import add_at
from gpuclust.backends.cuda.launch import Kernel, current_device
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.ants import CELLS, LIST_WIDTH, MAX_LANDMARKS, Memory, Plane, Stage

NEAREST_MEMBERS = Kernel("ants/memory.cu", "nearest_members")
SURVEY = Kernel("ants/moves.cu", "survey")
MOVE_OBJECTS = Kernel("ants/moves.cu", "move_objects", [(False,), (True,)])
ADJACENCY = Kernel("ants/moves.cu", "adjacency")
SIMILARITIES = Kernel("ants/classic.cu", "similarities")
CLASSIC_ROUND = Kernel("ants/classic.cu", "classic_round")

_THREADS = 256
_WARP = 32
_POINTS_PER_BLOCK = 32
_MEMBER_TILE = 256
_NO_KEY = 1 << 62
_MOVING_BLOCKS_PER_MULTIPROCESSOR = 4


def _ints(*values: int) -> list[np.int32]:
    return [np.int32(value) for value in values]


def nearest_members(points: Array, own: Array, blocks: Array, landmarks: Array, members: Array, length: int) -> Array:
    (n, d), (count, size) = points.shape, members.shape
    padded = -(-size // _MEMBER_TILE) * _MEMBER_TILE
    known, offsets = cp.zeros((count, d, padded), np.int32), cp.full((count, padded), _NO_KEY, np.int64)
    known[:, :, :size] = landmarks[members].transpose(0, 2, 1)
    offsets[:, :size] = (landmarks.astype(np.int64) * landmarks).sum(axis=1)[members] * MAX_LANDMARKS + members
    order = cp.argsort(blocks)
    starts = cp.searchsorted(blocks[order], cp.arange(count + 1, dtype=np.int16))
    lists = cp.empty((n, LIST_WIDTH), np.int16)
    arrays = lists, points, own, order, starts, known, offsets
    NEAREST_MEMBERS[()].launch(n // _POINTS_PER_BLOCK + count, _THREADS, *arrays, *_ints(count, d, padded, length))
    return lists


def move_objects(memory: Memory, cells: Array, stage: Stage, keys: Sequence[int]) -> None:
    n, landmarks, sorting = len(cells), len(memory.in_strength), stage.radius > 1
    known, tolls, counts = cp.zeros(-(-landmarks // 8) * 8, np.int16), cp.empty(CELLS, np.int32), None
    if sorting:
        counts = cp.zeros(CELLS, np.int32)
        add_at(counts, cells.astype(np.int32), 1)
    blocks = min(-(-n // (2 * _THREADS)), _MOVING_BLOCKS_PER_MULTIPROCESSOR * current_device().multiprocessors)
    surveyed = [known, tolls, cells, memory.in_strength, counts]
    surveyed += _ints(n, landmarks, memory.list_weight, stage.radius, stage.resolution)
    moved = [cells, counts, memory.lists, known, tolls, memory.in_strength]
    moved += _ints(n, landmarks, memory.length, stage.radius, stage.resolution)
    for key in keys:
        SURVEY[()].launch(1, min(1024, -(-landmarks // _WARP) * _WARP), *surveyed)
        MOVE_OBJECTS[sorting].launch(blocks, _THREADS, *moved, np.uint32(key), shared_bytes=known.nbytes)


def adjacency(memory: Memory, heaps: Array, count: int) -> Array:
    flows = cp.zeros((count, count), np.int32)
    ADJACENCY[()].each(len(heaps), flows, memory.lists, heaps, *_ints(len(heaps), memory.length, count))
    return flows


def similarities(points: Array, factor: float, squared: bool) -> Array:
    n, d = points.shape
    result, columns = cp.empty((n, n), np.int16), cp.ascontiguousarray(points.T)
    grid = (-(-n // _THREADS), n)
    SIMILARITIES[()].launch(grid, _THREADS, result, columns, *_ints(n, d), np.float64(factor), np.int32(squared))
    return result


def classic_rounds(similarities: Array, plane: Plane, keys: Sequence[int]) -> None:
    old, new = plane.places.copy(), cp.empty_like(plane.places)
    sizes = _ints(len(old), len(plane.loads), plane.side, plane.radius, plane.slope)
    for key in keys:
        CLASSIC_ROUND[()].each(_WARP * len(plane.loads), new, plane.loads, old, similarities, *sizes, np.uint32(key))
        old, new = new, old
    plane.places[...] = old
