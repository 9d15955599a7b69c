"""The immune network of one sample: candidates become cells (antibodies), which clone, mutate and are suppressed."""

from dataclasses import dataclass

import numpy as np

from gpuclust.fuzzy.density import FEWEST_ROWS, Antigens
from gpuclust.fuzzy.sample import SeedSample, dense, group_means
from gpuclust.fuzzy.suppression import CellHierarchy, suppress

_FEWEST_CELLS = 320


@dataclass(frozen=True)
class Network:
    sample: SeedSample
    cell_of: np.ndarray  # (s,) each row's cell
    hierarchy: CellHierarchy

    @property
    def size(self) -> int:
        return len(self.hierarchy.cells)

    def centers(self, count: int) -> np.ndarray:
        """The memory cells of a level, among the sample's `points`."""
        return group_means(self.hierarchy.cells, self.hierarchy.mass, self.hierarchy.sides(count))[0]

    def labels(self, count: int) -> np.ndarray:
        """The sample at a level, after more cloning. A cell that no row stimulates keeps its former rows."""
        labels = clone_and_mutate(self.centers(count), self.sample)
        return labels if len(np.unique(labels)) == count else self.hierarchy.sides(count)[self.cell_of]


def antibodies(antigens: Antigens, fewest: int) -> np.ndarray:
    """The first cells: the peaks of density, then rows drawn in proportion to mass x squared distance from those."""
    is_main = antigens.zones == 0
    sample, groups = antigens.sample.subset(is_main), np.bincount(antigens.groups[is_main])
    s = len(sample)
    count = max(_FEWEST_CELLS, 2 * int((groups >= FEWEST_ROWS).sum()), 2 * fewest)
    if count >= s:
        return dense(sample.points)
    chosen = np.flatnonzero(antigens.is_peak[is_main] | (np.arange(s) == 0))
    if len(chosen) < count:
        # The sample is in random order, and its places serve as random numbers: dropping rows then changes few draws.
        waits, squared = -np.log1p(-(np.arange(s) + 0.5) / s), sample.sketched.nearest(dense(sample.points[chosen]))[1]
        chosen = np.union1d(chosen, np.argsort(-sample.mass * squared / waits)[: count - len(chosen)])
    return dense(sample.points[chosen])


def clone_and_mutate(cells: np.ndarray, sample: SeedSample) -> np.ndarray:
    """Each row's cell after a Lloyd step: a row stimulates its nearest cell, which becomes the mean of its clones."""
    matured = group_means(sample.points, sample.mass, sample.sketched.nearest(cells)[0], sample.backend)[0]
    return sample.sketched.nearest(dense(matured))[0]


def grow_network(sample: SeedSample, cells: np.ndarray) -> Network:
    cell_of = np.arange(len(sample))
    if len(cells) < len(sample):
        cell_of = np.unique(clone_and_mutate(cells, sample), return_inverse=True)[1]
    means, mass = group_means(sample.points, sample.mass, cell_of, sample.backend)
    return Network(sample, cell_of, suppress(dense(means), mass, sample.backend))
