"""Suppression: the two most alike cells merge, again and again, which gives the cells of every count at once."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.fuzzy.sample import group_means

_SETTLING_ROUNDS = 10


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


def settled_costs(cells: np.ndarray, mass: np.ndarray, zones: np.ndarray, merges: Merges, levels: int) -> np.ndarray:
    """The costs if, in the mainland's last merges, cells may change sides after each. Overlapping clusters need it."""
    last = np.flatnonzero(zones[merges.ends[:, 0]] == 0)[:levels]
    sides = _groups(len(cells), np.delete(merges.ends, last, axis=0))
    costs = merges.costs.copy()
    costs[last] = np.diff(_explained_errors(cells[zones == 0], mass[zones == 0], sides[zones == 0]))
    return costs


def _explained_errors(cells: np.ndarray, mass: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The squared error that 1, 2, ... groups explain, when the groups `sides` settle and merge in turn."""
    cells, explained = cells - np.average(cells, axis=0, weights=mass), []
    with one_blas_thread():
        while True:
            sides, centers, totals = _settle(cells, mass, sides)
            lengths = np.einsum("ij,ij->i", centers, centers)
            explained.append(totals @ lengths)
            if len(centers) == 1:
                return np.maximum.accumulate(explained[::-1])
            costs = (lengths + lengths[:, None] - 2 * centers @ centers.T) / (1 / totals + 1 / totals[:, None])
            np.fill_diagonal(costs, np.inf)
            a, b = divmod(int(costs.argmin()), len(costs))
            sides[sides == b] = a


def _settle(cells: np.ndarray, mass: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move cells to their nearest group, as long as none empties: (each cell's group, centres, their mass)."""
    sides = (np.cumsum(np.bincount(sides) > 0) - 1)[sides]
    groups = np.arange(sides.max() + 1)[:, None]
    for rounds_left in range(_SETTLING_ROUNDS, -1, -1):
        totals = np.bincount(sides, mass)
        centers = (sides == groups) * mass @ cells / totals[:, None]
        if not rounds_left:
            break
        nearest = (np.einsum("ij,ij->i", centers, centers) / 2 - cells @ centers.T).argmin(axis=1)
        if np.array_equal(nearest, sides) or not np.bincount(nearest, minlength=len(groups)).all():
            break
        sides = nearest
    return sides, centers, totals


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
