"""Scoring the levels, to choose a granularity."""

import numpy as np

from gpuclust.ants.gather import Level


def explain(levels: list[Level], scores: np.ndarray) -> str:
    return f"{levels[int(scores.argmax())].count} clusters lasted best as the granularity changed."


def score_levels(levels: list[Level], sample: np.ndarray, points: np.ndarray, n: int) -> np.ndarray:
    """Higher is better. `points` are those of the landmarks numbered `sample`, and n counts all objects."""
    sampled = [np.unique(level.heaps[sample], return_inverse=True)[1] for level in levels]
    scores = np.empty(len(levels))
    for place, level in enumerate(levels):
        lifetime = sum(
            max(agreement(sampled[place], finer), 0) ** 8 for finer in sampled[max(place - 2, 0) : place + 1]
        )
        surprise = np.log(effective_count(level.heaps) / (8 * (min(n, 30000) / 3000) ** 0.4)) ** 2
        separation = max(0, -np.log(1.01 - silhouette(points, sampled[place])) - 0.35)
        scores[place] = np.log(lifetime) - 0.3 * surprise + 10 * separation
    return scores


def effective_count(heaps: np.ndarray) -> float:
    """How many equal heaps would have the entropy of these."""
    shares = np.bincount(heaps) / len(heaps)
    return float(np.exp(-shares @ np.log(shares)))


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index, without the input checks that would take most of scikit-learn's time."""

    def pairs(labels: np.ndarray) -> float:
        sizes = np.unique(labels, return_counts=True)[1]
        return float(sizes @ (sizes - 1))

    in_first, in_second, in_both = pairs(first), pairs(second), pairs(first * len(first) + second)
    by_chance = in_first * in_second / (len(first) * (len(first) - 1))
    best = (in_first + in_second) / 2 - by_chance
    return (in_both - by_chance) / best if best else 1.0


def silhouette(points: np.ndarray, heaps: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b), for distances a to the centre of a point's heap-mates and b to the next."""
    from scipy import sparse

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
