"""Rooting a forest by an Euler tour, and the patent's pruning of leaves."""

import numpy as np

from gpuclust.backends import Array, Backend, count_true
from gpuclust.backends.protocol.trees import Rooted


def root_forest(edges: Array, roots: Array, backend: Backend) -> Rooted:
    """Hang each tree from its point in `roots`."""
    xp = backend.xp
    n = len(edges) + len(roots)
    # One more point above the roots makes a single tree, and so a single tour.
    ends = xp.concatenate([edges, xp.stack([roots, xp.full(len(roots), n, np.int32)], axis=1)])
    places = backend.trees.euler_tour(ends)
    forth, back = places[0::2], places[1::2]
    child = xp.where(forth < back, ends[:, 1], ends[:, 0])
    edge = xp.empty(n, np.int32)
    edge[child] = xp.arange(n, dtype=np.int32)
    entered = xp.minimum(forth, back)[edge]
    descends = xp.zeros(2 * n, np.int32)
    descends[entered] = 1
    position = xp.cumsum(descends, dtype=np.int32)[entered] - 1
    span = ((abs(forth - back) + 1) >> 1).astype(np.int32)[edge]
    parent = (ends[:, 0] ^ ends[:, 1] ^ child)[edge]
    parent[roots], edge[roots] = roots, -1
    return Rooted(parent, edge, position, span)


def prune_leaves(edges: Array, is_protected: Array, rounds: int, backend: Backend) -> Array:
    """(e,) bool: the edges that remain after the leaves are removed `rounds` times."""
    xp = backend.xp
    remains = xp.ones(len(edges), bool)
    first, second = xp.ascontiguousarray(edges[:, 0]), xp.ascontiguousarray(edges[:, 1])
    for done in range(rounds):
        degree = 2 * is_protected.astype(np.int32)
        backend.arrays.add_at(degree, first, remains)
        backend.arrays.add_at(degree, second, remains)
        before, remains = remains, remains & (xp.minimum(degree[first], degree[second]) > 1)
        if done + 1 < rounds and not count_true(before != remains):
            break
    return remains
