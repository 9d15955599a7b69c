"""DBSCAN straight from the pairs within `eps`. Where they are few, that is cheaper than neighbour lists and a tree."""

import math

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend, to_host
from gpuclust.core.sampling import draw_positions
from gpuclust.geometry.neighbors import BYTES_PER_PAIR, starts_of_rows
from gpuclust.geometry.tiles import build_index
from gpuclust.graph.components import large_components

_FEW_NEIGHBORS = 16  # on average; about where the two ways were measured to be level
_SAMPLE_PAIRS_PER_POINT = 9


def few_pairs(points: Array, limit: float, backend: Backend) -> tuple[Array, Array] | None:
    """(point, neighbour) for each pair within the squared distance `limit`, in both orders; None if they are many."""
    xp, m = backend.xp, len(points)
    size = min(m, math.isqrt(_SAMPLE_PAIRS_PER_POINT * m))
    sample = points[backend.arrays.asarray(draw_positions(m, size))]
    if m < 2 or int(build_index(sample, backend).count_within(limit).sum()) * m > _FEW_NEIGHBORS * size**2:
        return None
    with progress.task("Finding neighbours"):
        index = build_index(points, backend)
        starts = starts_of_rows(index.count_within(limit), backend)
        if (pairs := int(starts[-1])) > min(4 * _FEW_NEIGHBORS * m, backend.arrays.available_bytes() // BYTES_PER_PAIR):
            return None
        neighbors = index.fill_within(limit, starts)[1]
    begun = xp.zeros(pairs + 1, np.int32)
    backend.arrays.add_at(begun, starts[1:], 1)
    return xp.cumsum(begun[:-1], dtype=np.int32), neighbors


def cluster_pairs(
    point: Array, neighbor: Array, weights: Array, min_samples: int, backend: Backend
) -> tuple[Array, Array]:
    """(m,) each: the points' labels, and which are core points."""
    xp, m = backend.xp, len(weights)
    # On the host, where a sum of fractions has a fixed order.
    around = np.bincount(to_host(point), to_host(weights[neighbor]), m)
    is_core = weights + backend.arrays.asarray(around) >= min_samples
    at_core, to_core = is_core[point], is_core[neighbor]
    joins, borders = xp.flatnonzero(at_core & to_core & (point < neighbor)), xp.flatnonzero(~at_core & to_core)
    labels = large_components(xp.stack([point[joins], neighbor[joins]], axis=1), is_core, 1, backend)[1]
    labels[~is_core] = m
    backend.arrays.minimum_at(labels, point[borders], labels[neighbor[borders]])
    return xp.where(labels == m, np.int32(-1), labels), is_core
