"""Suppression: the two most alike cells merge, again and again, which gives the cells of every count at once."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpuclust.fuzzy.sample import group_means, one_blas_thread

_SETTLING_ROUNDS = 4


@dataclass(frozen=True)
class Merges:
    """Edges between cells, dearest first. Undoing the first j leaves j more groups."""

    ends: np.ndarray  # (merges, 2)
    costs: np.ndarray  # the squared error that each adds


def suppress(cells: np.ndarray, mass: np.ndarray, zones: np.ndarray) -> Merges:
    """Merge the pair with the least W_a W_b / (W_a + W_b) |v_a - v_b|², until each zone is one cell."""
    found = []
    for zone in np.unique(zones):
        members = np.flatnonzero(zones == zone)
        found += _follow_chains(cells[members], mass[members], members)
    table = np.array(found[::-1]).reshape(-1, 3)
    table = table[np.argsort(-table[:, 2], kind="stable")]
    return Merges(table[:, :2].astype(np.int64), table[:, 2])


def bridges(cells: np.ndarray, mass: np.ndarray, zones: np.ndarray) -> Merges:
    """The merge of each island with the nearest cell of the mainland (zone 0)."""
    numbers, firsts, zones = np.unique(zones, return_index=True, return_inverse=True)
    centers, totals = group_means(cells, mass, zones, len(numbers))
    mainland = np.flatnonzero(zones == 0)
    squared = cdist(centers[1:], cells[mainland], "sqeuclidean")
    costs = totals[1:] * squared.min(axis=1)
    order = np.argsort(-costs, kind="stable")
    return Merges(np.column_stack([firsts[1:], mainland[squared.argmin(axis=1)]])[order], costs[order])


def memory_cells(cells: np.ndarray, mass: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The centres that are left after the merges with these ends."""
    return group_means(cells, mass, _groups(len(cells), ends), len(cells) - len(ends))[0]


def settled_costs(cells: np.ndarray, mass: np.ndarray, merges: Merges, levels: int) -> np.ndarray:
    """The costs of the dearest merges, once cells may change sides after each. Overlapping clusters need this."""
    cells = cells - np.average(cells, axis=0, weights=mass)
    labels, weighted, errors = _groups(len(cells), merges.ends[levels:]), cells * mass[:, None], []
    with one_blas_thread():
        for level in range(levels, -1, -1):
            sides = np.unique(labels, return_inverse=True)[1]
            for _ in range(_SETTLING_ROUNDS):
                members = sides == np.flatnonzero(np.bincount(sides))[:, None]
                centers = members @ weighted / (members @ mass)[:, None]
                scores = np.einsum("ij,ij->i", centers, centers) - 2 * cells @ centers.T
                before, sides = sides, scores.argmin(axis=1)
                if np.array_equal(before, sides):
                    break
            errors.append(mass @ ((cells - centers[sides]) ** 2).sum(axis=1))
            if level:
                a, b = labels[merges.ends[level - 1]]
                labels[labels == b] = a
    return np.concatenate([np.diff(errors)[::-1], merges.costs[levels:]])


def _groups(count: int, ends: np.ndarray) -> np.ndarray:
    graph = sparse.csr_array((np.ones(len(ends)), tuple(ends.T)), (count, count))
    return connected_components(graph, directed=False)[1]


def _follow_chains(cells: np.ndarray, mass: np.ndarray, names: np.ndarray) -> list[tuple[int, int, float]]:
    """Nearest-neighbour chains give the merges of the greedy rule in another order, in linear memory."""
    merges: list[tuple[int, int, float]] = []
    lightness, floors, chain, live = 1 / mass, np.zeros(len(cells)), [0], len(cells)
    while live > 1:
        a = chain[-1]
        costs = cdist(cells[a, None], cells[:live], "sqeuclidean")[0] / (lightness[:live] + lightness[a])
        costs[a] = np.inf
        b = int(costs.argmin())
        if len(chain) == 1 or (costs[b] < costs[chain[-2]] and b not in chain):
            chain.append(b)
            continue
        b = chain[-2]
        cost = max(costs[b], floors[a], floors[b])  # rounding must not put a merge before its parts
        merges.append((names[a], names[b], cost))
        a, b = min(a, b), max(a, b)
        total = 1 / lightness[a] + 1 / lightness[b]
        cells[a] += (cells[b] - cells[a]) / (lightness[b] * total)
        lightness[a], floors[a] = 1 / total, cost
        live -= 1
        for column in (cells, lightness, floors, names):
            column[b] = column[live]
        chain = [b if link == live else link for link in chain[:-2]] or [a]
    return merges
