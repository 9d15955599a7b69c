"""From the user's rows to lists and a forest: in one piece where the rows fit, else two groups at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend, count_true, is_on_device, to_host
from gpuclust.backends.memory import format_size
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.core.checkpoint import NO_CHECKPOINT, Checkpoint
from gpuclust.core.duplicates import Distinct, group_copies, merge_duplicates
from gpuclust.core.jobs import Part, Workers
from gpuclust.core.rows import RowSource, magnitudes
from gpuclust.core.space import Space, choose_space, point_width, space_for, zero_rows
from gpuclust.core.validation import search_type
from gpuclust.errors import TooLargeError
from gpuclust.geometry import pairs
from gpuclust.geometry.pairs import StreamedPoints
from gpuclust.geometry.spanning import Forest, neighbor_lists, spanning_forest
from gpuclust.geometry.tiles import build_index

# An array on the backend, or streamed points. Either has a length, and takes ascending indices.
Points = Any

_BYTES_PER_NEIGHBOR = 12
_ROUND_BYTES_PER_POINT = 160
_MOST_GROUPS = 64
_FEWEST_GROUPS_ON_A_CLUSTER = 4


@dataclass(frozen=True)
class Placement:
    points: Points  # of the rows that have a place
    space: Space
    is_zero: Array | None  # (n,) the rows of zeros, which have none under cosine; None if there are none


def place(matrix: Any, metric: str, k: int, workers: Workers, later_bytes: int = 0) -> Placement:
    """Check the values, and prepare to list k neighbours of each row.

    Refuses what cannot fit. The size that it then names covers `later_bytes`, the most that later stages need.
    """
    backend = workers.backend
    groups = _count_groups(matrix, metric, k, workers, later_bytes)
    if groups == 1:
        rows = RowSource(matrix, workers).read(for_search=True)
        space, is_zero = choose_space(metric, backend, rows), zero_rows(rows, metric, backend)
        if metric == "cosine" and count_true(is_zero):
            return Placement(space.search_points(rows[~is_zero], backend), space, is_zero)
        return Placement(space.search_points(rows, backend), space, None)
    sizes = RowSource(matrix, workers).collect(magnitudes)
    space = space_for(metric, backend, [sizes], lambda _, row: Part(matrix, slice(row, row + 1)).read()[0])
    is_zero = (sizes == 0) & (metric == "cosine")
    points = StreamedPoints(matrix, np.flatnonzero(~to_host(is_zero)), space, workers, groups)
    return Placement(points, space, is_zero if count_true(is_zero) else None)


def _count_groups(matrix: Any, metric: str, k: int, workers: Workers, later_bytes: int) -> int:
    """1 if one search can hold all the rows. Else enough groups for two to fit, and to keep all workers busy."""
    n, d = matrix.shape
    # The rows, their placed copy, that without duplicates, and the index.
    dtype = np.dtype(search_type(matrix, workers.backend))
    width, placed_width = dtype.itemsize, point_width(metric, dtype, d, workers.backend)
    state = _BYTES_PER_NEIGHBOR * k + _ROUND_BYTES_PER_POINT
    searching = n * (d * (width * (not is_on_device(matrix)) + 2 * placed_width + 4) + state)
    room = workers.available_bytes()
    if not workers.slots and searching <= room:
        return 1
    work = f"the spanning tree of {n:,} rows"
    least = n * state + (0 if workers.slots else 2 * searching / _MOST_GROUPS)
    if least > workers.backend.arrays.available_bytes():
        workers.backend.require(max(least, later_bytes), work)
    if not workers.slots:
        room -= n * state
    if width < 4:  # jobs read float32
        searching *= 2
    groups = max(2, math.ceil(2 * searching / max(room, 1)))
    if workers.slots and groups > _MOST_GROUPS:
        needed = format_size(2 * searching / _MOST_GROUPS)
        raise TooLargeError(f"{work} needs {needed} on each worker, and one has {format_size(room)} available")
    while workers.slots and (groups < _FEWEST_GROUPS_ON_A_CLUSTER or math.comb(groups, 2) < 2 * workers.slots):
        groups += 1
    return groups


def distinct_points(points: Points, backend: Backend) -> Distinct:
    if isinstance(points, StreamedPoints):
        return group_copies(points, pairs.first_copies(points, backend), backend)
    return merge_duplicates(points, backend)


def connect(
    points: Points,
    k: int,
    limit: float,
    backend: Backend,
    *,
    cores: Callable[[Neighbors], Array] | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    wants_lists: bool = True,
) -> tuple[Neighbors, Forest]:
    """Distinct points' k nearest neighbours, and their forest: under mutual reachability if `cores` is given.

    Unless the caller `wants_lists`, they may hold only what the forest needs.
    """
    if isinstance(points, StreamedPoints):
        if cores is None:
            return pairs.lists_and_forest(points, k, None, limit, backend, checkpoint)
        # No job knows a core distance until all have listed their neighbours. A limit of 0 spares them the forests.
        lists, _ = pairs.lists_and_forest(points, k, None, 0.0, backend, NO_CHECKPOINT)
        return pairs.lists_and_forest(points, k, cores(lists), limit, backend, checkpoint)
    index = build_index(points, backend)
    lists = neighbor_lists(index, k, backend, checkpoint, for_tree=not wants_lists)
    core = None if cores is None else cores(lists)
    return lists, spanning_forest(index, lists, backend, core=core, limit=limit, checkpoint=checkpoint)
