"""The exact minimum spanning tree under mutual reachability."""

import math
from typing import Any

import numpy as np

from gpuclust.backends import Array
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.jobs import Workers
from gpuclust.core.validation import too_few_rows
from gpuclust.density.base import placed_rows
from gpuclust.geometry.neighbors import core_distances
from gpuclust.geometry.points import connect, distinct_points, place
from gpuclust.geometry.spanning import SpanningTree, tree_of_rows

_SPARE_NEIGHBORS = 4  # a list that reaches past the core distance proves more edges without a second search


def reachability_tree(
    matrix: Any, metric: str, min_samples: int, alpha: float, workers: Workers, checkpoint: Checkpoint, asked_by: str
) -> tuple[SpanningTree, Array]:
    """(the tree whose edges weigh max(distance / alpha, both core distances), each row's core distance).

    `alpha` is 1 unless the metric is Euclidean. A row with no place hangs on the tree by an edge of infinite weight.
    `asked_by` names the parameter that set `min_samples`.
    """
    backend, xp, (n, d) = workers.backend, workers.backend.xp, matrix.shape
    k = max(backend.search.list_length(n, d), min_samples + _SPARE_NEIGHBORS)
    placement = place(matrix, metric, k if min_samples <= n else 0, workers)
    rows = placed_rows(placement, backend)
    if min_samples > len(rows):
        kind = "rows" if len(rows) == n else "rows that are not all zeros"
        raise too_few_rows(asked_by, min_samples, len(rows), kind)
    distinct = distinct_points(placement.points, backend)

    def cores(lists: Neighbors) -> Array:
        return core_distances(lists, distinct.copies, min_samples, backend) * alpha**2

    lists, forest = connect(
        distinct.points, k, math.inf, backend, cores=cores if min_samples > 1 else None, checkpoint=checkpoint
    )
    squared = cores(lists)
    tree = tree_of_rows(forest, distinct, placement.space, backend, core=squared)
    edges, weights, core = tree.edges, tree.weights / alpha, xp.full(n, np.inf)
    core[rows] = (placement.space.distance(squared) / alpha)[distinct.of_row]
    if placement.is_zero is not None:
        zeros = xp.flatnonzero(placement.is_zero).astype(np.int32)
        hung = xp.stack([xp.minimum(zeros, rows[0]), xp.maximum(zeros, rows[0])], axis=1)
        edges, weights = xp.concatenate([rows[edges], hung]), xp.concatenate([weights, core[zeros]])
    return SpanningTree(edges, weights), core
