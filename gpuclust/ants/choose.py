"""Choosing a granularity: the level whose heaps last, are of comparable size, and keep their memories to themselves.

Topics nest, and text seldom marks one depth clearly, so a weak preference for a count that grows with the corpus
decides where the evidence does not. The weights were fitted on labelled corpora; docs/ants.md gives the checks.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gpuclust.ants.gather import Level

_LEAST_COHESION = 1 / 3  # noise in many dimensions stays below this
_LEVELS_TO_LAST = 3
_IMBALANCE_WEIGHT = 8
_LEAK_WEIGHT = 8
_SEPARATION_WEIGHT = 8
_CLEAR_SILHOUETTE = 0.4  # topics stay far below this, and separate blobs far above
_SURPRISE_WEIGHT = 0.3
_USUAL_COUNT, _USUAL_SIZE, _LARGEST_SIZE = 7, 3000, 30_000
# Parts that share no memories, such as languages, are corpora of their own, and each has its topics.
_COHESION_OF_SEPARATE_PARTS = 0.985
_COUNT_FACTOR_OF_SEPARATE_PARTS = 4


@dataclass(frozen=True)
class Choice:
    level: Level
    reason: str
    counts: np.ndarray  # of the levels worth considering, ascending
    scores: np.ndarray  # the best for each count; higher is better


def choose_level(levels: list[Level], sample: np.ndarray, points: np.ndarray, n: int) -> Choice:
    """`points` are those of the landmarks numbered `sample`, and n counts all the objects."""
    cohesions = np.array([cohesion(level.traffic) for level in levels])
    places = np.flatnonzero(cohesions >= _LEAST_COHESION)
    if not places.size:
        whole = Level(levels[-1].granularity, np.zeros_like(levels[-1].heaps), np.ones((1, 1), np.int32))
        reason = "At no granularity did similar rows stay together much more than by chance, so they form one cluster."
        return Choice(whole, reason, np.ones(1, np.int64), np.zeros(1))

    expected_count = _USUAL_COUNT * (min(n, _LARGEST_SIZE) / _USUAL_SIZE) ** (1 / 3)
    if cohesions.max() >= _COHESION_OF_SEPARATE_PARTS:
        expected_count *= _COUNT_FACTOR_OF_SEPARATE_PARTS
    sampled = [np.unique(level.heaps[sample], return_inverse=True)[1] for level in levels]
    scores = np.array(
        [
            _score_sizes(levels[place].heaps, cohesions[place], expected_count)
            + np.log(lifetime(sampled[max(place + 1 - _LEVELS_TO_LAST, 0) : place + 1]))
            + _SEPARATION_WEIGHT
            * max(0, np.log((1.01 - _CLEAR_SILHOUETTE) / (1.01 - silhouette(points, sampled[place]))))
            for place in places
        ]
    )
    best = places[scores.argmax()]
    reason = (
        f"Of {len(levels)} granularities tried, the one that gives {levels[best].count} clusters scored best for "
        f"lasting, balanced and self-contained clusters: they keep {cohesions[best]:.0%} of the links between "
        "similar rows, beyond chance."
    )
    counts = np.array([levels[place].count for place in places])
    distinct = np.unique(counts)
    return Choice(levels[best], reason, distinct, np.array([scores[counts == count].max() for count in distinct]))


def _score_sizes(heaps: np.ndarray, cohesion: float, expected_count: float) -> float:
    shares = np.bincount(heaps) / len(heaps)
    entropy = -shares @ np.log(shares)  # the logarithm of a count in which small heaps weigh little
    imbalance = entropy + np.log(shares @ shares)  # zero for equal heaps
    leak = (1 - cohesion) * np.exp(-entropy)  # a few large heaps must be cleaner than many small ones
    surprise = (entropy - np.log(expected_count)) ** 2
    return -(_IMBALANCE_WEIGHT * imbalance + _LEAK_WEIGHT * leak + _SURPRISE_WEIGHT * surprise)


def cohesion(traffic: np.ndarray) -> float:
    """The share of the traffic that stays within its heap, on a scale from 0 for chance to 1 for all of it."""
    total = traffic.sum()
    by_chance = (traffic.sum(axis=0) / total) @ (traffic.sum(axis=1) / total)
    return float((np.trace(traffic) / total - by_chance) / (1 - by_chance)) if by_chance < 1 else 0.0


def lifetime(labelings: list[np.ndarray]) -> float:
    """For how many of these levels the last one has lasted, with part marks for a likeness."""
    return 1 + sum(max(agreement(labelings[-1], finer), 0) ** 2 for finer in labelings[:-1])


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index. scikit-learn's spends most of its time checking the input."""

    def pairs(labels: np.ndarray) -> float:
        sizes = np.unique(labels, return_counts=True)[1]
        return float(sizes @ (sizes - 1))

    in_first, in_second, in_both = pairs(first), pairs(second), pairs(first * len(first) + second)
    by_chance = in_first * in_second / (len(first) * (len(first) - 1))
    best = (in_first + in_second) / 2 - by_chance
    return (in_both - by_chance) / best if best else 1.0


def silhouette(points: np.ndarray, heaps: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b), for distances a to the centre of a point's heap-mates and b to the next."""
    sizes = np.bincount(heaps)
    if len(sizes) == 1:
        return 0.0
    rows = np.arange(len(points))
    # Whole numbers keep the products exact.
    centres = np.rint(sparse.csr_array((np.ones(len(rows)), (heaps, rows))) @ points / sizes[:, None])
    squared = points @ (-2 * centres.T) + np.einsum("ij,ij->i", centres, centres)
    norms = np.einsum("ij,ij->i", points, points)
    own = np.sqrt(squared[rows, heaps] + norms) * (sizes / np.maximum(sizes - 1, 1))[heaps]
    squared[rows, heaps] = np.inf
    other = np.sqrt(squared.min(axis=1) + norms)
    return float(np.mean((sizes[heaps] > 1) * (other - own) / np.maximum(np.maximum(own, other), 1)))
