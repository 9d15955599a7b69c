"""The spanning tree as SciPy's single-linkage matrix."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet


def linkage_matrix(edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n - 1, 4) from the ascending edges of one tree: the clusters joined, their distance, and their rows."""
    n = len(edges) + 1
    groups, cluster = DisjointSet(range(n)), list(range(n))
    matrix = np.empty((n - 1, 4))
    for step, ((a, b), weight) in enumerate(zip(edges.tolist(), weights.tolist(), strict=True)):
        joined = sorted((cluster[groups[a]], cluster[groups[b]]))
        groups.merge(a, b)
        cluster[groups[a]] = n + step
        matrix[step] = *joined, weight, groups.subset_size(a)
    return matrix
