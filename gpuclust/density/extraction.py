"""Choosing flat clusters in the condensed tree. Every step works on all nodes at once, in logarithmic rounds."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, count_true
from gpuclust.core.estimator import numbers_by_size
from gpuclust.density.condensing import CondensedTree, density_at, stabilities


@dataclass(frozen=True)
class Extraction:
    method: str  # "eom" or "leaf"
    epsilon: float
    max_size: int
    allows_root: bool


@dataclass(frozen=True)
class FlatClusters:
    labels: Array  # (n,) int32, numbered from the largest cluster down
    probabilities: Array  # (n,)
    exemplars: Array  # the rows that last to the end of a leaf in a cluster
    # By cluster:
    floor: Array  # the density from which rows belong to it
    peak: Array  # and from which they do so fully
    persistence: Array


def extract(tree: CondensedTree, rule: Extraction, backend: Backend) -> FlatClusters:
    xp = backend.xp
    stability, nodes = stabilities(tree, backend), xp.arange(len(tree.parent), dtype=np.int32)
    is_leaf = xp.ones(len(nodes), bool)
    is_leaf[tree.parent[1:]] = False
    is_chosen = is_leaf & (nodes > 0) if rule.method == "leaf" else _beats_descendants(tree, stability, rule, backend)
    owner = _highest_chosen(tree.parent, is_chosen, backend)
    if rule.epsilon:
        owner = _highest_chosen(tree.parent, _widened(tree, owner == nodes, rule, backend), backend)
    chosen = xp.flatnonzero(owner == nodes)
    floor = tree.birth.copy()
    floor[0] = 1 / rule.epsilon if rule.epsilon else tree.death[0]  # the root has no birth to bound it
    row_owner = owner[tree.row_node]
    is_member = (row_owner >= 0) & (tree.row_density >= floor[row_owner]) & (tree.row_density > 0)
    labels = xp.where(is_member, (xp.cumsum(owner == nodes, dtype=np.int32) - 1)[row_owner], np.int32(-1))
    numbers = numbers_by_size(labels, len(chosen), backend)
    count = len(chosen) if count_true(is_member) else 0
    chosen = chosen[xp.argsort(numbers[:-1])][:count]
    highest = xp.where(tree.row_density < np.inf, tree.row_density, 0.0).max()
    return FlatClusters(
        labels=numbers[labels],
        probabilities=xp.where(is_member, strengths(tree.row_density, tree.death[row_owner], backend), 0.0),
        exemplars=xp.flatnonzero(
            is_member & (tree.row_density >= xp.where(is_leaf, tree.death, np.nan)[tree.row_node])
        ),
        floor=floor[chosen],
        peak=tree.death[chosen],
        persistence=strengths(stability[chosen] / tree.size[chosen], highest, backend),
    )


def strengths(density: Array, peak: Array, backend: Backend) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return backend.xp.where(density < peak, density / peak, 1.0)


def _beats_descendants(tree: CondensedTree, stability: Array, rule: Extraction, backend: Backend) -> Array:
    """(nodes,) bool: whether a node may be a cluster, and is as stable as the best choice of nodes under it."""
    xp, none = backend.xp, len(stability)
    twins = xp.argsort(tree.parent[1:], kind="stable").astype(np.int32).reshape(-1, 2) + 1
    left, right = xp.full(none + 1, none, np.int32), xp.full(none + 1, none, np.int32)
    left[tree.parent[twins[:, 0]]], right[tree.parent[twins[:, 0]]] = twins[:, 0], twins[:, 1]
    is_allowed = tree.size <= rule.max_size
    # As a cluster, the root keeps only the rows that reach its split.
    is_allowed[0] = (
        rule.allows_root and int(tree.size[1:][tree.parent[1:] == 0].astype(np.int64).sum()) <= rule.max_size
    )
    own = xp.concatenate([xp.where(is_allowed, stability, 0.0), xp.zeros(1)])
    best = _best_totals(own, left.copy(), right.copy(), backend)
    return is_allowed & (stability >= (best[left] + best[right])[:-1])


def _best_totals(own: Array, left: Array, right: Array, backend: Backend) -> Array:
    """Solve best = max(own, best[left] + best[right]) by Miller and Reif's rake and compress. The last node is none.

    Invariant: best = max(own, known + best[left] + best[right]), and a node with no left has no right.
    """
    xp, none = backend.xp, len(own) - 1
    known, unsolved = xp.zeros(len(own)), xp.flatnonzero(left != none)
    while unsolved.size:
        a, b = left[unsolved], right[unsolved]
        solved = [xp.where(left[child] == none, xp.maximum(own[child], known[child]), 0.0) for child in (a, b)]
        a, b = (xp.where(left[child] == none, np.int32(none), child) for child in (a, b))
        known[unsolved] += solved[0] + solved[1]
        left[unsolved], right[unsolved] = xp.minimum(a, b), xp.maximum(a, b)
        unsolved = unsolved[left[unsolved] != none]
        single = unsolved[right[unsolved] == none]
        child = left[single]
        own[single] = xp.maximum(own[single], known[single] + own[child])
        known[single], left[single], right[single] = known[single] + known[child], left[child], right[child]
    return xp.maximum(own, known)


def _highest_chosen(parent: Array, is_chosen: Array, backend: Backend) -> Array:
    """(nodes,) the highest chosen node at or above each; -1 where there is none."""
    xp, none = backend.xp, len(parent)
    highest = xp.where(is_chosen, xp.arange(none, dtype=np.int32), np.int32(none))
    for _ in range(none.bit_length()):
        highest, parent = xp.minimum(highest, highest[parent]), parent[parent]
    return xp.where(highest < none, highest, np.int32(-1))


def _widened(tree: CondensedTree, is_chosen: Array, rule: Extraction, backend: Backend) -> Array:
    """Malzer and Baum's rule: a cluster born below the distance epsilon gives way to its first ancestor born above."""
    xp = backend.xp
    nodes, born_at = xp.arange(len(is_chosen), dtype=np.int32), density_at(tree.birth)
    stops = (born_at > rule.epsilon) | ((tree.parent == 0) & (not rule.allows_root))
    ancestor = backend.boruvka.merge(xp.where(stops, nodes, tree.parent))
    widened = xp.zeros(len(nodes), bool)
    widened[xp.where(born_at < rule.epsilon, ancestor, nodes)[is_chosen]] = True
    return widened
