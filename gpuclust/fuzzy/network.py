"""The immune network of one sample: candidates, cloning, suppression, and the count that they suggest."""

import math
from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Backend
from gpuclust.fuzzy import count as counting
from gpuclust.fuzzy import density
from gpuclust.fuzzy.cloning import clone_and_mutate, recruit
from gpuclust.fuzzy.islands import find_islands
from gpuclust.fuzzy.sample import Sample, group_means
from gpuclust.fuzzy.suppression import bridges, memory_cells, settled_costs, suppress

_FEWEST_CELLS = 64
_CLONING_ROUNDS = 3
_FINAL_ROUNDS = 6
_MOST_SETTLED_LEVELS = 80


@dataclass(frozen=True)
class Antigens:
    """A sample without its outliers, and what its neighbour lists say of each row."""

    sample: Sample
    density: np.ndarray
    is_peak: np.ndarray
    groups: np.ndarray
    zones: np.ndarray  # 0 for the mainland, else the row's island

    @property
    def mainland(self) -> Sample:
        return self.sample.subset(self.zones == 0)


@dataclass(frozen=True)
class Network:
    antigens: Antigens
    cells: np.ndarray
    mass: np.ndarray
    ends: np.ndarray  # (cells - 1, 2) merges; undoing the first k - 1 leaves k clusters
    sigmas: np.ndarray  # (cells,) the largest sigma at which 1, 2, ... cells survive
    count: counting.Count  # islands included
    islands: int

    def seeds(self, clusters: int, backend: Backend) -> np.ndarray:
        """The memory cells at this count, matured on the sample. Fewer if the sample cannot fill them all."""
        sample = self.antigens.sample
        rows = sample.on(backend, sketched=True)
        cells = memory_cells(self.cells, self.mass, self.ends[clusters - 1 :])
        matured = clone_and_mutate(cells, rows, _FINAL_ROUNDS)
        if sample.points is sample.rows:
            return matured
        labels = np.unique(rows.nearest(matured)[0], return_inverse=True)[1]
        return group_means(sample.rows, sample.mass, labels, labels.max() + 1)[0]


def present_antigens(sample: Sample, fewest: int, backend: Backend) -> Antigens:
    """Outliers are left out, unless fewer than `fewest` rows would remain."""
    if len(sample) == 1:
        return Antigens(sample, sample.mass, np.ones(1, bool), np.zeros(1, int), np.zeros(1, int))
    around = density.find_neighborhood(sample, backend)
    is_peak, weights = density.density_peaks(sample, around)
    zones = find_islands(sample, around)
    kept = ~density.find_outliers(sample, around) | (zones > 0)
    kept |= kept.sum() < fewest or not kept[zones == 0].any()
    return Antigens(sample.subset(kept), weights[kept], is_peak[kept], around.groups[kept], zones[kept])


def cell_count(antigens: Antigens, per_root: float, fewest: int) -> int:
    """`per_root` cells times the root of the sample size, and two for each group or wanted cluster."""
    groups = int((np.bincount(antigens.groups) >= density.FEWEST_ROWS).sum())
    wanted = max(_FEWEST_CELLS, int(per_root * math.sqrt(len(antigens.sample))), 2 * groups, 2 * fewest)
    return min(wanted, len(antigens.sample))


def antibodies(antigens: Antigens, count: int, backend: Backend, random: np.random.Generator) -> np.ndarray:
    """`count` first cells: the candidates, topped up from the rows that they leave uncovered."""
    sample, peaks = antigens.sample, np.flatnonzero(antigens.is_peak)
    if count == len(sample):
        return sample.points.astype(np.float64)
    points = sample.points[peaks if len(peaks) else [antigens.density.argmax()]]
    kept = density.choose_candidates(points, antigens.density[peaks], antigens.groups[peaks], count, backend)
    return recruit(points[kept].astype(np.float64), count, sample.on(backend, sketched=True), sample.mass, random)


def grow_network(antigens: Antigens, cells: np.ndarray, backend: Backend) -> Network:
    """Clone and mutate `cells`, suppress them down to one, and choose a count."""
    cells, mass, zones = _mature(antigens, cells, backend)
    mainland = antigens.mainland
    variance = float((mainland.mass * mainland.squared_radii()).sum()) or 1.0
    merges, crossings = suppress(cells, mass, zones), bridges(cells, mass, zones)
    most = counting.most_clusters(antigens.sample, len(cells))
    costs = merges.costs
    if counting.plateau_widths(costs, most).max(initial=0) < counting.WIDEST_PLATEAU:
        costs = settled_costs(cells, mass, zones, merges, min(most, _MOST_SETTLED_LEVELS))
    found = counting.choose_count(costs / variance, most, mainland)
    # However cheap an island's merge, it comes after all those that lead to the count found.
    costs = counting.running_costs(costs)
    floor = costs[found.clusters - 2] if found.clusters > 1 else 2 * costs.max(initial=0)
    costs = np.concatenate([costs, np.maximum(crossings.costs, floor)])
    order = np.argsort(-costs, kind="stable")
    islands = len(crossings.costs)
    return Network(
        antigens,
        cells,
        mass,
        np.concatenate([merges.ends, crossings.ends])[order],
        np.sqrt(np.append(1, np.minimum(costs[order] / variance, 1))),
        counting.Count(found.clusters + islands, found.structure, np.pad(found.scores, (islands, 0))),
        islands,
    )


def _mature(antigens: Antigens, cells: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(cells, their mass, their zones) after cloning. A cell that spans zones is split."""
    sample = antigens.sample
    if len(cells) == len(sample):
        return sample.points.astype(np.float64), sample.mass, antigens.zones
    rows = sample.on(backend, sketched=True)
    labels = rows.nearest(clone_and_mutate(cells, rows, _CLONING_ROUNDS - 1))[0]
    keys, labels = np.unique(antigens.zones * len(cells) + labels, return_inverse=True)
    return *group_means(sample.points, sample.mass, labels, len(keys)), keys // len(cells)
