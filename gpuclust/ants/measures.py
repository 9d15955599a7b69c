"""Measures of a set of heaps, on the host. Points are float64 whole numbers."""

import numpy as np
from scipy import sparse


def modularity(adjacency: np.ndarray) -> float:
    """The share of the adjacency that stays within its heap, on a scale from 0 for chance to 1 for all of it."""
    total = adjacency.sum()
    by_chance = (adjacency.sum(axis=0) / total) @ (adjacency.sum(axis=1) / total)
    return float((np.trace(adjacency) / total - by_chance) / (1 - by_chance)) if by_chance < 1 else 0.0


def effective_dimensions(points: np.ndarray) -> float:
    """How many equally strong directions would make the points as unlike each other as they are."""
    centred = points - np.rint(points.mean(axis=0))  # whole numbers keep the products exact
    products = centred @ centred.T
    mean_square = np.trace(products) / len(points)
    np.fill_diagonal(products, 0)
    return float(mean_square**2 / max(np.mean(products**2), 1))


def adjusted_rand(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index. scikit-learn's spends most of its time checking the input."""

    def pairs(labels: np.ndarray) -> float:
        sizes = np.unique(labels, return_counts=True)[1]
        return float(sizes @ (sizes - 1))

    in_first, in_second, in_both = pairs(first), pairs(second), pairs(first * len(first) + second)
    by_chance = in_first * in_second / (len(first) * (len(first) - 1))
    best = (in_first + in_second) / 2 - by_chance
    return (in_both - by_chance) / best if best else 1.0


def silhouette(points: np.ndarray, heaps: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b) for the `centre_distances` a and b, with 0 for a point that is alone."""
    sizes = np.bincount(heaps)
    if len(sizes) == 1:
        return 0.0
    own, other = centre_distances(points, heaps)
    return float(np.mean((sizes[heaps] > 1) * (other - own) / np.maximum(np.maximum(own, other), 1)))


def squared_distances(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    squared = some @ others.T
    squared *= -2
    squared += np.einsum("ij,ij->i", others, others)
    squared += np.einsum("ij,ij->i", some, some)[:, None]
    return squared


def centre_distances(points: np.ndarray, heaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's distance to the centre of its heap-mates, and to the nearest centre of another heap."""
    sizes = np.bincount(heaps)
    rows = np.arange(len(points))
    # Whole numbers keep the products exact.
    centres = np.rint(sparse.csr_array((np.ones(len(rows)), (heaps, rows))) @ points / sizes[:, None])
    squared = squared_distances(points, centres)
    own = np.sqrt(squared[rows, heaps]) * (sizes / np.maximum(sizes - 1, 1))[heaps]
    squared[rows, heaps] = np.inf
    return own, np.sqrt(squared.min(axis=1))
