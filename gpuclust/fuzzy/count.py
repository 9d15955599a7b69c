"""Reading the number of clusters off the costs of suppression."""

from dataclasses import dataclass

import numpy as np

from gpuclust.fuzzy.cloud import is_one_cloud
from gpuclust.fuzzy.density import FEWEST_ROWS
from gpuclust.fuzzy.sample import Sample

WIDEST_PLATEAU = 12.0  # wider ones count alike, so that clusters win over groups of clusters
_CLEAR_SCORE, _LIKELY_SCORE = 3.6, 1.55
_NARROWEST_PLATEAU = 2.0
_MOST_SEGMENTS = 20
_WEAK_SIGMA = 0.15
_FEW_SITES = 16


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
    # Cutting one cloud gives plateaus too, mostly at small counts, so those must be wider to mean as much.
    chance = 1 + 2 / counts
    scores = np.append(0.0, np.minimum(widths / chance, WIDEST_PLATEAU * (counts - 1) / counts))
    best = int(scores.argmax()) + 1
    is_clear = scores[best - 1] >= _CLEAR_SCORE + 20 / len(mainland)
    sites = len(mainland)
    are_sites = sites == len(costs) + 1 > 1 and mainland.copies.min() >= min(FEWEST_ROWS, sites)
    if are_sites and (sites <= _FEW_SITES or not is_clear):
        return _best(sites, "sites", scores)
    if is_clear:
        return _best(best, "clear", scores)
    is_likely = scores[best - 1] >= _LIKELY_SCORE and widths[best - 2] >= _NARROWEST_PLATEAU
    if most < 2 or is_one_cloud(mainland, significance=0.01 if scores[best - 1] >= 2.5 else 0.001):
        return _best(1, "none", scores)
    if is_likely:
        return _best(best, "likely", scores)
    squared = running_costs(costs)
    segments = 1 + int((squared >= min(_WEAK_SIGMA**2, squared[0] / 2)).sum())
    return Count(min(segments, most, _MOST_SEGMENTS), "weak", scores)


def _best(clusters: int, structure: str, scores: np.ndarray) -> Count:
    scores = np.pad(scores, (0, max(0, clusters - len(scores))))
    scores[clusters - 1] = scores[clusters - 1] or WIDEST_PLATEAU
    return Count(clusters, structure, scores)
