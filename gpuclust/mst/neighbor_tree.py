"""All that cutting needs to know of the rows: neighbour lists, the spanning forest, and how often each point occurs."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.backends.protocol.trees import LINKS
from gpuclust.core.checkpoint import NO_CHECKPOINT, Checkpoint
from gpuclust.geometry.points import Points, connect
from gpuclust.geometry.spanning import Forest

NEIGHBORS = LINKS - 1
# Near-duplicates: the tree's edge lengths jump by this ratio, above edges that join at least this share of the points.
_JITTER_RATIO = 100
_JITTER_SHARE = 0.01


@dataclass(frozen=True)
class NeighborTree:
    """Of m distinct points."""

    lists: Neighbors  # min(NEIGHBORS, m - 1) for each point
    forest: Forest
    copies: Array  # (m,) int32: the rows that each point stands for
    limit: float  # the squared radius, or infinity

    @property
    def usual_squared(self) -> float:
        """The squared length that few edges of the forest pass: its upper quartile."""
        return float(self.forest.squared[3 * len(self.forest.squared) // 4])

    def on(self, backend: Backend) -> "NeighborTree":
        move, lists, forest = backend.arrays.asarray, self.lists, self.forest
        moved = Neighbors(move(lists.squared), move(lists.indices)), Forest(move(forest.edges), move(forest.squared))
        return NeighborTree(*moved, move(self.copies), self.limit)


def measure(
    points: Points, copies: Array, limit: float, backend: Backend, checkpoint: Checkpoint = NO_CHECKPOINT
) -> NeighborTree:
    return NeighborTree(*connect(points, NEIGHBORS, limit, backend, checkpoint=checkpoint), copies, limit)


@dataclass(frozen=True)
class DuplicateGroups:
    """Groups of points that differ only by jitter."""

    first_points: Array  # (groups,)
    of_point: Array  # (m,)
    copies: Array  # (groups,) int32


def near_duplicates(neighbor_tree: NeighborTree, min_cluster_size: int, backend: Backend) -> DuplicateGroups | None:
    """The groups to measure again in place of the points, if jittered copies would fill the neighbour lists."""
    xp = backend.xp
    m = len(neighbor_tree.copies)
    skipped = int(_JITTER_SHARE * m)
    squared = neighbor_tree.forest.squared[skipped:]
    jumps = xp.flatnonzero(squared[1:] > _JITTER_RATIO**2 * squared[:-1])
    if not jumps.size:
        return None
    lowest = backend.trees.lowest_connected(neighbor_tree.forest.edges[: skipped + int(jumps[0]) + 1], m)
    is_first = lowest == xp.arange(m)
    first_points, of_point = xp.flatnonzero(is_first), (xp.cumsum(is_first) - 1)[lowest]
    copies = xp.zeros(len(first_points), np.int32)
    backend.arrays.add_at(copies, of_point, neighbor_tree.copies)
    # Tight groups are clusters if the typical one is large enough. Or one is the data itself, seen from far outliers.
    ascending, rows = xp.sort(copies), int(copies.astype(np.int64).sum())
    are_clusters = int(ascending[len(copies) // 2]) >= max(min_cluster_size, 2) or 2 * int(ascending[-1]) > rows
    return None if are_clusters else DuplicateGroups(first_points, of_point, copies)
