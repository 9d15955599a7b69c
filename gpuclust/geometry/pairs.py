"""Geometry of more points than one search holds, from jobs on two groups of points at a time.

Any two points meet in some job. So a point's nearest neighbours are among those that its jobs find, and the
spanning forest of the whole lies within the union of the jobs' forests. Within a job, the bounds between tiles
skip what they can.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.jobs import Job, Part, Workers
from gpuclust.core.space import Space
from gpuclust.core.validation import finite_rows
from gpuclust.geometry.spanning import Forest, forest_of_edges, neighbor_lists, spanning_forest
from gpuclust.geometry.tiles import build_index

_NO_ROW = np.iinfo(np.int32).max


@dataclass(frozen=True)
class StreamedPoints:
    """Chosen rows of a source, read and placed only inside jobs."""

    source: Any
    rows: np.ndarray  # of each point, in any order
    space: Space
    workers: Workers
    groups: int  # at least 2

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, numbers: Array) -> Self:
        return replace(self, rows=self.rows[to_host(numbers)])

    def pairs(self) -> list[tuple[int, int]]:
        """The groups of each job. A lone point is paired with an empty group."""
        return list(combinations(range(max(min(self.groups, len(self)), 2)), 2))

    @cached_property
    def group_of_point(self) -> np.ndarray:
        """Each group is a stretch of the source, so that a job reads no more than it needs."""
        count, groups = min(self.groups, len(self)), np.empty(len(self), np.int32)
        groups[np.argsort(self.rows, kind="stable")] = np.arange(len(self)) * count // len(self)
        return groups

    def run(
        self, work: Callable[..., Any], *arguments: Any, by_point: Array | None = None, done: int = 0
    ) -> Iterator[tuple[tuple[int, int], Array, Any]]:
        """(the pair, its points' numbers, the result) of work(points, their by_point, *arguments, backend)."""
        pairs, values = self.pairs()[done:], None if by_point is None else to_host(by_point)

        def job(numbers: np.ndarray) -> Job:
            rows, places = np.unique(self.rows[numbers], return_inverse=True)
            own = None if values is None else values[numbers]
            return Job(_on_points, Part(self.source, rows), places, self.space, work, own, arguments)

        for pair, result in zip(pairs, self.workers.run(map(job, map(self._numbers, pairs))), strict=True):
            yield pair, self.workers.backend.arrays.asarray(self._numbers(pair)), result

    def _numbers(self, pair: tuple[int, int]) -> np.ndarray:
        return np.flatnonzero((self.group_of_point == pair[0]) | (self.group_of_point == pair[1])).astype(np.int32)


def _on_points(
    rows: Any,
    places: np.ndarray,
    space: Space,
    work: Callable[..., Any],
    values: np.ndarray | None,
    arguments: tuple[Any, ...],
    backend: Backend,
) -> Any:
    rows = finite_rows(rows, backend)
    if (np.diff(places) < 0).any():
        rows = rows[backend.arrays.asarray(places)]
    points = space.search_points(rows, backend)
    return work(points, None if values is None else backend.arrays.asarray(values), *arguments, backend)


def first_copies(points: StreamedPoints, backend: Backend) -> Array:
    """(n,) the lowest index of a point equal to each."""
    first = backend.xp.arange(len(points), dtype=np.int32)
    with progress.task("Finding duplicates", len(points.pairs())) as advance:
        for _, numbers, found in points.run(_first_copies):
            first[numbers] = backend.xp.minimum(first[numbers], numbers[backend.arrays.asarray(found)])
            advance(1)
    return first


def _first_copies(points: Array, _: None, backend: Backend) -> Array:
    return backend.rows.first_copies(points)


def lists_and_forest(
    points: StreamedPoints, k: int, core: Array | None, limit: float, backend: Backend, checkpoint: Checkpoint
) -> tuple[Neighbors, Forest]:
    """As `neighbor_lists` and `spanning_forest` give them. A checkpoint resumes after the last finished job."""
    xp, asarray = backend.xp, backend.arrays.asarray
    n, k = len(points), min(k, len(points) - 1)
    done, lists = 0, Neighbors(xp.full((n, k), np.inf), xp.full((n, k), _NO_ROW, np.int32))
    ends, squared = xp.empty((0, 2), np.int32), xp.empty(0)
    # Free memory and workers decide the groups, and change between runs. Smaller groups than needed do no harm.
    if (saved := checkpoint.load("pairs")) and saved["groups"] >= points.groups:
        points = replace(points, groups=int(saved["groups"]))
        done, lists = int(saved["done"]), Neighbors(asarray(saved["distances"]), asarray(saved["indices"]))
        ends, squared = asarray(saved["ends"]), asarray(saved["squared"])
    groups = asarray(points.group_of_point)
    with progress.task("Joining parts of the tree", len(points.pairs()) - done) as advance:
        for pair, numbers, (found, forest) in points.run(_lists_and_forest, k, limit, by_point=core, done=done):
            found = Neighbors(asarray(found.squared), numbers[asarray(found.indices)])
            _merge_lists(lists, pair, groups, numbers, found, backend)
            ends = xp.concatenate([ends, numbers[asarray(forest.edges)]])
            squared = xp.concatenate([squared, asarray(forest.squared)])
            if len(squared) > 3 * n:
                merged = forest_of_edges(ends, squared, n, backend)
                ends, squared = merged.edges, merged.squared
            done += 1
            found_so_far = {"distances": lists.squared, "indices": lists.indices, "ends": ends, "squared": squared}
            checkpoint.save("pairs", groups=points.groups, done=done, **found_so_far)
            advance(1)
    return lists, forest_of_edges(ends, squared, n, backend)


def _lists_and_forest(
    points: Array, core: Array | None, k: int, limit: float, backend: Backend
) -> tuple[Neighbors, Forest]:
    index = build_index(points, backend)
    lists = neighbor_lists(index, k, backend)
    return lists, spanning_forest(index, lists, backend, core=core, limit=limit)


def _merge_lists(
    lists: Neighbors, pair: tuple[int, int], group_of_point: Array, numbers: Array, found: Neighbors, backend: Backend
) -> None:
    """Improve, in place, the lists of the pair's points by what their job found."""
    xp, k = backend.xp, lists.indices.shape[1]
    for group in pair:
        theirs = xp.flatnonzero(group_of_point[numbers] == group)
        if not (theirs.size and k):
            continue
        own, squared, indices = numbers[theirs], found.squared[theirs], found.indices[theirs]
        if int(lists.indices[own[0], 0]) == _NO_ROW:
            lists.squared[own, : squared.shape[1]], lists.indices[own, : squared.shape[1]] = squared, indices
            continue
        # The group's first job saw all its own points: one that is not listed by now has lost for good.
        is_new = group_of_point[indices] != group
        squared = xp.concatenate([lists.squared[own], xp.where(is_new, squared, np.inf)], axis=1)
        indices = xp.concatenate([lists.indices[own], xp.where(is_new, indices, np.int32(_NO_ROW))], axis=1)
        lists.squared[own], lists.indices[own] = least(squared, indices, k, xp)


def least(squared: Array, indices: Array, k: int, xp: Any) -> tuple[Array, Array]:
    """Each row's first k by (distance, index). Only the rare rows with a tie pay for the second key."""
    row_starts = squared.shape[1] * xp.arange(len(squared))[:, None]
    places = xp.argsort(squared, axis=1)[:, : k + 1] + row_starts
    lowest = squared.take(places)
    if (tied := xp.flatnonzero((lowest[:, 1:] == lowest[:, :-1]).any(axis=1))).size:
        by_index = xp.argsort(indices[tied], axis=1) + row_starts[tied]
        by_distance = xp.argsort(squared.take(by_index), axis=1, kind="stable")
        places[tied] = xp.take_along_axis(by_index, by_distance[:, : k + 1], 1)
    return lowest[:, :k], indices.take(places[:, :k])
