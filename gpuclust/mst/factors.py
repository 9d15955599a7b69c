"""How long each tree edge is for its surroundings: the patent's distance factor, and a quicker likeness of it."""

import numpy as np

from gpuclust.backends import Array, Backend
from gpuclust.geometry.spanning import Forest
from gpuclust.mst.graph import near_distances
from gpuclust.mst.neighbor_tree import NeighborTree

_TINY = 1e-150  # distinct points can lie at a distance that rounds to 0
_FACTOR_RANGE = (1e-30, 1e30)


def distance_factors(forest: Forest, remains: Array, n: int, side_edges: int, backend: Backend) -> Array:
    """(e,) w/mean_m + w/mean_n: the means are of edges grown from either end along the edges that remain."""
    xp = backend.xp
    kept = xp.flatnonzero(remains)
    factors = xp.zeros(len(remains))
    if kept.size:
        tails, lengths = forest.edges[kept].ravel(), xp.sqrt(forest.squared[kept])
        arcs = xp.argsort(tails, kind="stable")
        starts = xp.searchsorted(tails[arcs], xp.arange(n + 1, dtype=np.int32))
        means = backend.trees.side_lengths(arcs, starts, tails, lengths, min(side_edges, len(kept)))
        means = xp.maximum(means, _TINY)
        factors[kept] = lengths / means[0::2] + lengths / means[1::2]
    return factors


def listed_factors(neighbor_tree: NeighborTree, backend: Backend) -> Array:
    """(e,) as `distance_factors`, with each end's spacing for its mean: its own near distance, and its neighbours'."""
    xp, near = backend.xp, near_distances(neighbor_tree, backend)
    spacing = xp.maximum(xp.sqrt(near * backend.trees.neighbor_means(neighbor_tree.lists.indices, near)), _TINY)
    lengths, edges = xp.sqrt(neighbor_tree.forest.squared), neighbor_tree.forest.edges
    return lengths / spacing[edges[:, 0]] + lengths / spacing[edges[:, 1]]


def cost_of(factors: Array, backend: Backend) -> Array:
    """Cuts are made cheapest first, so a large factor is a small cost."""
    held = backend.xp.clip(factors, *_FACTOR_RANGE)
    return 1 / (held * held)
