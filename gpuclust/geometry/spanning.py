"""The minimum spanning forest of a set of points: neighbour lists first, then Borůvka's rounds."""

import math
from dataclasses import dataclass

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend
from gpuclust.backends.protocol.search import Neighbors, SearchIndex
from gpuclust.core.checkpoint import NO_CHECKPOINT, Checkpoint
from gpuclust.core.duplicates import Distinct
from gpuclust.core.space import Space
from gpuclust.geometry.boruvka import boruvka, boruvka_of_edges


@dataclass(frozen=True)
class Forest:
    """Edges between points, ascending by (weight, lower index, higher index)."""

    edges: Array  # (e, 2) int32, lower index first
    squared: Array  # (e,) float64


@dataclass(frozen=True)
class SpanningTree:
    """A minimum spanning tree, or forest, of the rows. Edges ascend by (weight, lower row, higher row)."""

    edges: Array  # (e, 2) int32, lower row first
    weights: Array  # (e,) float64


def neighbor_lists(
    index: SearchIndex, k: int, backend: Backend, checkpoint: Checkpoint = NO_CHECKPOINT, *, for_tree: bool = False
) -> Neighbors:
    """Each point's k nearest others, or all others where there are fewer. Lists `for_tree` may stop sooner."""
    n = len(index.points)
    if n == 1:
        return Neighbors(backend.xp.empty((1, 0)), backend.xp.empty((1, 0), np.int32))
    if stored := checkpoint.load("lists"):
        return Neighbors(backend.arrays.asarray(stored["squared"]), backend.arrays.asarray(stored["indices"]))
    with progress.task("Finding neighbours"):
        lists = backend.search.lists_for_tree(index, min(k, n - 1), for_tree and k < n - 1)
    checkpoint.save("lists", squared=lists.squared, indices=lists.indices)
    return lists


def spanning_forest(
    index: SearchIndex,
    lists: Neighbors,
    backend: Backend,
    *,
    core: Array | None = None,
    limit: float = math.inf,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Forest:
    """The forest of the indexed, distinct points. With squared `core` distances, under mutual reachability."""
    return in_order(*boruvka(index, lists, core, limit, backend, checkpoint), backend)


def forest_of_edges(ends: Array, squared: Array, n: int, backend: Backend) -> Forest:
    """The forest that these edges among n points contain."""
    return in_order(*boruvka_of_edges(ends, squared, n, backend), backend)


def tree_of_rows(
    forest: Forest,
    distinct: Distinct,
    space: Space,
    backend: Backend,
    *,
    core: Array | None = None,
    limit: float = math.inf,
) -> SpanningTree:
    """The forest of distinct points, over all rows: each further copy joins the first at its core distance."""
    xp = backend.xp
    if len(distinct.first_rows) < len(distinct.of_row):
        firsts = distinct.first_rows[distinct.of_row]
        rows = xp.arange(len(firsts), dtype=np.int32)
        squared = xp.zeros(len(firsts)) if core is None else core[distinct.of_row]
        joined = (firsts != rows) & (squared <= limit)
        ends = xp.concatenate([distinct.first_rows[forest.edges], xp.stack([firsts[joined], rows[joined]], axis=1)])
        forest = in_order(ends, xp.concatenate([forest.squared, squared[joined]]), backend)
    return SpanningTree(forest.edges, space.distance(forest.squared))


def in_order(ends: Array, squared: Array, backend: Backend) -> Forest:
    xp = backend.xp
    lower, higher = xp.minimum(ends[:, 0], ends[:, 1]), xp.maximum(ends[:, 0], ends[:, 1])
    order = xp.argsort(squared)
    ascending = squared[order]
    ties = xp.flatnonzero(ascending[1:] == ascending[:-1])
    if ties.size:
        is_tied = xp.zeros(len(order), bool)
        is_tied[ties] = is_tied[ties + 1] = True
        slots = xp.flatnonzero(is_tied)
        tied = order[slots]
        tied = tied[xp.argsort(lower[tied].astype(np.int64) << 32 | higher[tied])]
        order[slots] = tied[xp.argsort(squared[tied], kind="stable")]
    return Forest(xp.stack([lower[order], higher[order]], axis=1), ascending)
