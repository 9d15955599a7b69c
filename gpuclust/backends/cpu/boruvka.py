"""The steps of a Borůvka round that need no search."""

import numpy as np

from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.boruvka import Edges
from gpuclust.backends.protocol.search import Membership, Neighbors

_LAST = np.iinfo(np.int32).max


def lightest_listed(lists: Neighbors, membership: Membership, rows: Array) -> Edges:
    indices, weights = lists.indices[rows], lists.squared[rows]
    if membership.core is not None:
        weights = np.maximum(np.maximum(weights, membership.core[indices]), membership.core[rows, None])
    weights[membership.component[indices] == membership.component[rows, None]] = np.inf
    weight = weights.min(axis=1)
    partner = np.where(weights == weight[:, None], indices, _LAST).min(axis=1)
    return Edges(rows, np.where(weight < np.inf, partner, -1), weight)


def best_edges(edges: Edges, component: Array, count: int) -> Edges:
    owner = component[edges.row]
    weight = np.full(count, np.inf)
    np.minimum.at(weight, owner, edges.weight)
    tied = np.flatnonzero((edges.weight == weight[owner]) & (edges.partner >= 0))
    owner, row, partner = owner[tied], edges.row[tied], edges.partner[tied]
    key = np.minimum(row, partner).astype(np.int64) << 32 | np.maximum(row, partner)
    least_key = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(least_key, owner, key)
    wins = key == least_key[owner]
    best = Edges(np.zeros(count, np.int32), np.full(count, -1, np.int32), weight)
    best.row[owner[wins]], best.partner[owner[wins]] = row[wins], partner[wins]
    return best


def merge(target: Array) -> Array:
    while not np.array_equal(jumped := target.take(target), target):
        target = jumped
    return target
