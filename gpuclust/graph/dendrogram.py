"""The single-linkage dendrogram of a spanning tree, by parallel tree contraction.

After Sao, Prokopenko and Lebrun-Grandié, "PANDORA: a parallel dendrogram construction algorithm for single linkage
clustering on GPU" (2024). Each level contracts every vertex's lightest edge, which at least halves the tree.
A contracted edge belongs to the first vertex around it, level by level, whose own lightest edge is heavier. The edges
of one vertex form a chain of the dendrogram, in ascending order, and the chain hangs under that lightest edge.
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host


@dataclass(frozen=True)
class Dendrogram:
    """Each edge of the tree is the node that joins two clusters. The last edge is the root, and its own parent."""

    row_parent: Array  # (n,) int32
    parent: Array  # (n - 1,) int32
    size: Array  # (n - 1,) int32: the rows under each edge


def dendrogram(edges: Array, backend: Backend) -> Dendrogram:
    """Of the (n - 1, 2) int32 `edges` of one tree, lightest first. n >= 2."""
    xp, add_at = backend.xp, backend.arrays.add_at
    e = len(edges)
    live, first, second = xp.arange(e, dtype=np.int32), edges[:, 0].copy(), edges[:, 1].copy()
    waiting, around = live[:0], live[:0]  # contracted edges with no chain yet, and the vertex that each lies in
    chain = xp.empty(e, np.int32)
    brought = xp.zeros(e + 1, np.int32)  # the rows that each edge adds to its chain
    exits: list[Array] = []  # by level and vertex: its lightest edge
    chains = 0
    while True:
        vertices = len(live) + 1
        place = xp.full(vertices, len(live), np.int32)
        for ends in (first, second):
            backend.arrays.minimum_at(place, ends, xp.arange(len(live), dtype=np.int32))
        lightest = xp.concatenate([live, xp.full(1, e, np.int32)])[place]
        is_placed = waiting < lightest[around]
        placed, kept = xp.flatnonzero(is_placed), xp.flatnonzero(~is_placed)
        chain[waiting[placed]] = chains + around[placed]
        rows = xp.full(vertices, not exits, np.int32)
        add_at(rows, around[placed], brought[waiting[placed]])
        add_at(brought, lightest, rows)
        chains += vertices if exits else 0
        exits.append(lightest)
        if vertices == 1:
            break
        merged = _contract((first ^ second)[place], backend)
        is_contracted = xp.zeros(len(live), bool)
        is_contracted[place] = True
        gone, left = xp.flatnonzero(is_contracted), xp.flatnonzero(~is_contracted)
        waiting, around = (
            xp.concatenate([waiting[kept], live[gone]]),
            merged[xp.concatenate([around[kept], first[gone]])],
        )
        live, first, second = live[left], merged[first[left]], merged[second[left]]
    return Dendrogram(exits[0], *_link_chains(chain, xp.concatenate(exits[1:]), brought, backend))


def _contract(both_ends: Array, backend: Backend) -> Array:
    """Each vertex's number at the next level, from the two ends of its lightest edge, xored."""
    xp = backend.xp
    vertices = xp.arange(len(both_ends), dtype=np.int32)
    target = both_ends ^ vertices
    is_root = (target[target] == vertices) & (vertices < target)
    return (xp.cumsum(is_root, dtype=np.int32) - 1)[backend.boruvka.merge(xp.where(is_root, vertices, target))]


def _link_chains(chain: Array, exits: Array, brought: Array, backend: Backend) -> tuple[Array, Array]:
    xp, e = backend.xp, len(chain)
    keys = xp.sort(chain.astype(np.int64) << 32 | xp.arange(e))
    order, chain = keys.astype(np.int32), keys >> 32
    tops = xp.flatnonzero(chain[1:] != chain[:-1])  # no chain is empty, and the last ends at the root
    above = xp.concatenate([order[1:], order[-1:]])
    above[tops] = exits[:-1]
    running = xp.cumsum(brought[order], dtype=np.int64)
    parent, size = xp.empty(e, np.int32), xp.empty(e, np.int32)
    parent[order] = above
    size[order] = (running - xp.concatenate([xp.zeros(1, np.int64), running[tops]])[chain]).astype(np.int32)
    return parent, size


def linkage_matrix(edges: Array, weights: Array, backend: Backend) -> np.ndarray:
    """SciPy's (n - 1, 4) host matrix of a tree's ascending edges: the clusters joined, their distance, their rows."""
    xp, e = backend.xp, len(edges)
    if not e:
        return np.empty((0, 4))
    tree = dendrogram(backend.arrays.asarray(edges), backend)
    children = xp.argsort(xp.concatenate([tree.row_parent, tree.parent[:-1]]), kind="stable").reshape(e, 2)
    return np.column_stack([to_host(children), to_host(weights), to_host(tree.size)])
