"""Fuzzy c-means as the textbooks give it, in float64, and data with known clusters."""

import numpy as np


def squared_distances(X, centers):
    return ((np.asarray(X, float)[:, None] - centers) ** 2).sum(axis=2)


def memberships(X, centers, m):
    """u_ik = 1 / sum_j (d_ik / d_ij) ** (2 / (m - 1)). A row on centres is shared by them alone."""
    squared = squared_distances(X, centers)
    result = np.empty_like(squared)
    for row, distances in enumerate(squared):
        if m == 1 or not distances.all():
            result[row] = (distances == distances.min()) / (distances == distances.min()).sum()
        else:
            with np.errstate(over="ignore"):
                result[row] = 1 / ((distances[:, None] / distances) ** (1 / (m - 1))).sum(axis=1)
    return result


def step(X, centers, m, weights=1.0):
    pulls = memberships(X, centers, m).T ** m * weights
    return pulls @ X / pulls.sum(axis=1)[:, None]


def blobs(count, rows_each, d, *, gap=12.0, seed=0):
    """(rows, labels, centres): unit Gaussians whose centres are at least `gap` apart. Rows are shuffled."""
    random = np.random.default_rng(seed)
    side = int(np.ceil(count ** (1 / d))) + 1
    centers = np.zeros((0, d))
    while len(centers) < count:
        centers = np.unique(np.vstack([centers, random.integers(side, size=(count, d))]), axis=0)
    centers = gap * random.permutation(centers)[:count]
    labels = random.permutation(np.repeat(np.arange(count), rows_each))
    return centers[labels] + random.standard_normal((len(labels), d)), labels, centers


def same_partition(a, b):
    return len(set(zip(a.tolist(), b.tolist(), strict=True))) == len(set(a.tolist())) == len(set(b.tolist()))
