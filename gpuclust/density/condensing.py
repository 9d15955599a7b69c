"""HDBSCAN's condensed tree: the dendrogram, less every split that leaves a side too small to be a cluster."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.geometry.spanning import SpanningTree
from gpuclust.graph.dendrogram import dendrogram


@dataclass(frozen=True)
class CondensedTree:
    """Node 0 is the root and its own parent; parents come before children. Density, or lambda, is 1 / distance."""

    parent: Array  # (nodes,) int32
    size: Array  # (nodes,) int32: its rows at birth
    birth: Array  # (nodes,) the density at which it parts from its sibling
    death: Array  # (nodes,) the density at which it splits, or loses its last rows
    row_node: Array  # (n,) int32: the node that each row falls out of
    row_density: Array  # (n,) and the density at which it does

    def records(self) -> np.ndarray:
        """One record for each node but the root, then for each row. Nodes are numbered from n on."""
        n = len(self.row_node)
        columns = {
            "parent": n + np.append(to_host(self.parent)[1:], to_host(self.row_node)).astype(np.int64),
            "child": np.append(n + np.arange(1, len(self.parent)), np.arange(n)),
            "lambda_val": np.append(to_host(self.birth)[1:], to_host(self.row_density)),
            "child_size": np.append(to_host(self.size)[1:], np.ones(n, np.int64)),
        }
        return np.asarray(
            np.rec.fromarrays(list(columns.values()), [(name, column.dtype) for name, column in columns.items()])
        )


def density_at(distances: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / distances


def condense(tree: SpanningTree, min_cluster_size: int, backend: Backend) -> CondensedTree:
    """Of one tree over all rows."""
    xp, nearest_root = backend.xp, backend.boruvka.merge
    joins, density = dendrogram(tree.edges, backend), density_at(tree.weights)
    is_large = joins.size >= min(min_cluster_size, len(joins.row_parent))
    # A row falls out at the first join above it that is large enough to be a cluster.
    falls_at = nearest_root(xp.where(is_large, xp.arange(len(is_large), dtype=np.int32), joins.parent))[
        joins.row_parent
    ]

    # From here on only the large joins count, numbered from the root down.
    large = xp.flatnonzero(is_large)[::-1]
    number = len(large) - xp.cumsum(is_large, dtype=np.int32)
    own, above = xp.arange(len(large), dtype=np.int32), number[joins.parent[large]]
    children = xp.zeros(len(large), np.int32)
    backend.arrays.add_at(children, above[1:], 1)
    is_top = (children[above] == 2) | (own == 0)
    node = (xp.cumsum(is_top, dtype=np.int32) - 1)[nearest_root(xp.where(is_top, own, above))]
    tops, bottoms = xp.flatnonzero(is_top), xp.flatnonzero(children != 1)
    birth, death = density[large[above[tops]]], xp.empty(len(tops))
    birth[0], death[node[bottoms]] = 0, density[large[bottoms]]
    return CondensedTree(
        node[above[tops]], joins.size[large[tops]], birth, death, node[number[falls_at]], density[falls_at]
    )


def stabilities(tree: CondensedTree, backend: Backend) -> Array:
    """(nodes,) the excess of mass: the sum, over a node's rows, of the density that they last past its birth."""
    xp, add_at = backend.xp, backend.arrays.add_at
    # Shares of each node's life are summed in fixed point, so that the sums have no order.
    unit = 2.0 ** (62 - len(tree.row_node).bit_length())
    with np.errstate(invalid="ignore"):
        life = xp.where(tree.death > tree.birth, tree.death - tree.birth, 0.0)
        shares = (tree.row_density - tree.birth[tree.row_node]) / life[tree.row_node]
    sums = xp.zeros(len(life), np.int64)
    add_at(sums, tree.row_node, (xp.where(shares < 1, shares, 1.0) * unit).astype(np.int64))
    add_at(sums, tree.parent[1:], tree.size[1:].astype(np.int64) * int(unit))
    return life * (sums / unit)


def outlier_scores(tree: CondensedTree, backend: Backend) -> Array:
    """(n,) GLOSH: how far each row's density falls short of the highest under its node. Copies set no such peak."""
    xp = backend.xp
    distances = density_at(tree.row_density)
    least, up = xp.full(len(tree.parent), np.inf), tree.parent
    backend.arrays.minimum_at(least, tree.row_node, xp.where(distances > 0, distances, np.inf))
    for _ in range(len(up).bit_length()):
        backend.arrays.minimum_at(least, up, least.copy())
        up = up[up]
    with np.errstate(invalid="ignore"):
        ratios = least[tree.row_node] * tree.row_density
    return xp.where(ratios < 1, 1 - ratios, 0.0)
