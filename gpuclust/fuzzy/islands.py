"""Small groups far from all other rows. Squared error hardly notices them, so they are found apart."""

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust.fuzzy.density import FEWEST_ROWS, Neighborhood
from gpuclust.fuzzy.sample import Sample, group_means, weighted_quantile

_LARGEST_SHARE = 0.1  # of the heaviest group; larger groups show in the sigma path
_LEAST_GAP = 1.5  # in radii
_CHANCE = 1e-7  # that rows scattered at random leave such a gap


def find_islands(sample: Sample, around: Neighborhood) -> np.ndarray:
    """(s,) each row's island, counted from 1. The mainland is 0."""
    groups = around.groups
    centers, mass = group_means(sample.points, sample.mass, groups, groups.max() + 1)
    copies = np.bincount(groups, sample.copies)
    offsets = np.linalg.norm(sample.points - centers[groups], axis=1)
    radii = np.zeros(len(mass))
    np.maximum.at(radii, groups, offsets)
    # A knot of near-copies inside a wide cluster is no island, so no radius counts as less than the usual one.
    usual_radius = weighted_quantile(offsets, sample.mass, 0.9)
    zones = np.zeros(len(mass), np.int64)
    for group in np.flatnonzero((copies >= FEWEST_ROWS) & (mass < _LARGEST_SHARE * mass.max())):
        needed = max(radii[group], usual_radius) * _gap_ratio(copies[group], sample.points.shape[1])
        distances = cdist(centers[group, None], sample.points)[0]
        intruders = sample.copies[(distances <= needed) & (groups != group)].sum()
        if intruders <= 0.02 * copies[group]:
            zones[group] = zones.max() + 1
    return zones[groups]


def stray_limits(labels: np.ndarray, squared: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """(count,) squared distance from each centre that the rows of a Gaussian like its own hardly ever pass."""
    distances = np.sqrt(squared)
    order = np.lexsort((distances, labels))
    totals = np.bincount(labels, mass, count)
    marks = np.cumsum(totals) - totals * np.array([[0.5], [0.1]])
    own = distances[order[np.minimum(np.searchsorted(np.cumsum(mass[order]), marks), len(order) - 1)]]
    middle, outer = np.column_stack([own, weighted_quantile(distances, mass, [0.5, 0.9])])
    limits = middle + 5 * (outer - middle)
    return np.maximum(limits[:-1], limits[-1]) ** 2


def _gap_ratio(rows: float, columns: int) -> float:
    return max(_LEAST_GAP, _CHANCE ** (-1 / (min(columns, 3) * (rows - 1))))
