"""Reading the number of clusters off the costs of suppression."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.fuzzy.density import FEWEST_ROWS
from gpuclust.fuzzy.sample import Sample
from gpuclust.selection.cloud import is_featureless

WIDEST_PLATEAU = 12.0  # wider ones count alike, so that clusters win over groups of clusters
_CLEAR_SCORE, _SUGGESTIVE_SCORE, _LIKELY_SCORE = 3.6, 2.5, 1.55
_NARROWEST_PLATEAUS = (1.8, 2.3)  # up to _MOST_SEGMENTS, and beyond, where chance has many more tries
_MOST_SEGMENTS = 20
_WEAK_SIGMA = 0.15
_FEW_SITES = 16
_SPIKE_SHARE, _SPIKE_RATIO = 0.02, 20


@dataclass(frozen=True)
class Count:
    clusters: int
    # "clear" or "likely": a plateau of sigma. "weak": structure but no plateau. "none": one cloud.
    # "sites": every distinct row is repeated, and is a cluster.
    structure: str
    scores: np.ndarray  # of the counts 1, 2, ...; higher is better


def plateau_widths(costs: np.ndarray, most: int) -> np.ndarray:
    """sigma_k² / sigma_{k+1}² for the counts 2 to `most`, from the costs of merges, dearest first."""
    squared = running_costs(costs)[:most]
    return squared[:-1] / np.maximum(squared[1:], 1e-30 * squared[:-1] + 1e-300)


def running_costs(costs: np.ndarray) -> np.ndarray:
    """Each cost raised to the dearest that follows, so that sigma never rises with the count."""
    return np.maximum.accumulate(np.maximum(costs, 0)[::-1])[::-1]


def most_clusters(sample: Sample, cells: int) -> int:
    """The largest count that so many cells can tell from noise."""
    if cells < len(sample):
        return min(cells // 2, len(sample) // 3)
    repeated = int((sample.copies >= FEWEST_ROWS * sample.copies.min()).sum())
    return max(cells // 3, repeated, 2 if cells >= 4 else 1)


def choose_count(costs: np.ndarray, most: int, mainland: Sample) -> Count:
    """The count with the widest plateau of sigma. `costs` are shares of the variance of `mainland`."""
    widths = plateau_widths(costs, most)
    counts = np.arange(2, len(widths) + 2)
    ceilings = WIDEST_PLATEAU * (counts - 1) / counts
    scores = np.append(0.0, np.minimum(widths / _chance_widths(counts, mainland), ceilings))
    best, top = int(scores.argmax()) + 1, scores.max()
    sites = len(mainland)
    is_clear = top >= _CLEAR_SCORE + 20 / sites  # few rows leave wide plateaus by chance
    are_sites = sites == len(costs) + 1 > 1 and mainland.copies.min() >= min(FEWEST_ROWS, sites)
    if are_sites and (sites <= _FEW_SITES or not is_clear):
        return Count(sites, "sites", np.append(np.pad(scores, (0, sites))[: sites - 1], WIDEST_PLATEAU))
    if is_clear:
        return Count(best, "clear", scores)
    if best == 1 or is_one_cloud(mainland, significance=0.01 if top >= _SUGGESTIVE_SCORE else 0.001):
        return Count(1, "none", np.append(1.0, np.zeros(len(widths))))
    if top >= _LIKELY_SCORE and widths[best - 2] >= _NARROWEST_PLATEAUS[best > _MOST_SEGMENTS]:
        return Count(best, "likely", scores)
    return _segments(running_costs(costs)[:most])


def is_one_cloud(sample: Sample, significance: float) -> bool:
    """True unless a test at this level finds more. Copies of a row are one observation."""
    shares = sample.mass / sample.mass.sum()
    # A row that very many share is no part of a cloud, and would leave the tests too few observations.
    if shares.max() >= _SPIKE_SHARE and sample.copies[shares.argmax()] >= _SPIKE_RATIO * np.median(sample.copies):
        return False
    with one_blas_thread():
        return is_featureless(sample.points, shares, significance)


def _chance_widths(counts: np.ndarray, sample: Sample) -> np.ndarray:
    """How wide a plateau may be without any clusters behind it."""
    widths = 1 + 2 / counts  # cutting one cloud gives plateaus at small counts
    if np.count_nonzero(sample.points) < sample.points.size / 2:
        # Sparse rows, such as visits to pages, run out of cheap cuts once each column has a cluster.
        columns = sample.points.any(axis=0).sum()
        widths[abs(counts - columns) <= 1 + columns / 20] *= 3
    return widths


def _segments(squared: np.ndarray) -> Count:
    """With no plateau, cut while a cut explains a fair share. Counts score by how near their sigma is to that."""
    cuts = int((squared >= min(_WEAK_SIGMA**2, squared[0] / 2)).sum())
    clusters = min(1 + cuts, len(squared), _MOST_SEGMENTS)
    ratios = np.maximum(squared / squared[clusters - 2], 1e-30)
    scores = np.append(0.0, 0.99 * np.minimum(ratios[:-1], 1 / ratios[1:]))
    scores[clusters - 1] = 1
    return Count(clusters, "weak", scores)
