"""Density weights, and the candidate centres that they give."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.backends import Backend, to_host
from gpuclust.fuzzy.sample import Sample, weighted_quantile
from gpuclust.geometry.neighbors import nearest, nearest_among

FEWEST_ROWS = 5  # in a group that counts as more than outliers
_NEIGHBORS = 10
_OUTLIER_RATIO = 5
_LEAST_SHARE, _MOST_SHARE = 0.01, 0.045  # of the rows that may be outliers: the larger in small samples
_LINK_RATIO = 3


@dataclass(frozen=True)
class Neighborhood:
    """What each distinct row of a sample has around it."""

    squared: np.ndarray  # (s, 10) distances to the nearest rows; fewer in a tiny sample
    indices: np.ndarray
    groups: np.ndarray  # (s,) rows that are linked by chains of close neighbours share a number


def find_neighborhood(sample: Sample, backend: Backend) -> Neighborhood:
    """The sample has at least two rows."""
    s = len(sample)
    found = nearest(backend.arrays.asarray(sample.points), min(_NEIGHBORS, s - 1), backend)
    squared, indices = to_host(found.squared), to_host(found.indices)
    close, partners = squared[:, : FEWEST_ROWS - 1], indices[:, : FEWEST_ROWS - 1]
    # A link must be short as seen from its far end too, or an outlier would join the nearest group.
    is_link = close <= _LINK_RATIO**2 * close[partners, -1]
    row_starts = np.append(0, np.cumsum(is_link.sum(axis=1)))
    links = sparse.csr_array((np.ones(row_starts[-1]), partners[is_link], row_starts), (s, s))
    return Neighborhood(squared, indices, connected_components(links, directed=False)[1])


def find_outliers(sample: Sample, around: Neighborhood) -> np.ndarray:
    """(s,) bool: rows that must go far further than nearly all others to find company."""
    close = around.squared[:, : FEWEST_ROWS - 1]
    company = np.cumsum(sample.copies[around.indices[:, : close.shape[1]]], axis=1) + sample.copies[:, None]
    needed = close[np.arange(len(sample)), np.minimum((company < FEWEST_ROWS).sum(axis=1), close.shape[1] - 1)]
    share = np.clip((FEWEST_ROWS - 0.5) / sample.copies.sum(), _LEAST_SHARE, _MOST_SHARE)
    reached = np.sqrt(close[:, 0 if len(sample) < 2 * FEWEST_ROWS else -1])
    middle, outer = weighted_quantile(reached, sample.mass, [0.5, 1 - share])
    limit = max(2 * outer, outer + _OUTLIER_RATIO * (outer - middle))
    return (needed > limit**2) & (sample.copies < FEWEST_ROWS) & (sample.mass < _MOST_SHARE * sample.mass.sum())


def density_weights(sample: Sample, around: Neighborhood) -> np.ndarray:
    squared_radius = weighted_quantile(around.squared[:, -1], sample.mass, 0.5) or 1.0
    return sample.mass + (sample.mass[around.indices] / (1 + 4 * around.squared / squared_radius)).sum(axis=1)


def density_peaks(sample: Sample, around: Neighborhood) -> tuple[np.ndarray, np.ndarray]:
    """((s,) bool: no neighbour in the row's group is denser, (s,) density weights)."""
    density = density_weights(sample, around)
    rank = np.empty(len(sample), np.int64)
    rank[np.argsort(density, kind="stable")] = np.arange(len(sample))
    is_rival = around.groups[around.indices] == around.groups[:, None]
    return ~((rank[around.indices] > rank[:, None]) & is_rival).any(axis=1), density


def choose_candidates(
    points: np.ndarray, density: np.ndarray, groups: np.ndarray, count: int, backend: Backend
) -> np.ndarray:
    """Which `count` of these peaks to keep: the densest of each group, then those far from any denser peak."""
    if len(points) <= count:
        return np.arange(len(points))
    on_backend = backend.arrays.asarray(points)
    found = nearest_among(on_backend, on_backend, min(2 * _NEIGHBORS, len(points)), backend)
    squared, is_denser = to_host(found.squared), density[to_host(found.indices)] > density[:, None]
    # A peak that no listed peak tops stands out further than the list reaches.
    score = density * np.where(is_denser, squared, 4 * squared[:, -1:]).min(axis=1)
    by_density = np.argsort(-density, kind="stable")
    is_summit = np.zeros(len(points), bool)
    is_summit[by_density[np.unique(groups[by_density], return_index=True)[1]]] = True
    return np.sort(np.lexsort((-score, ~is_summit))[:count])
