"""Soft memberships: a row gives its strength to its own cluster, and shares out the rest by nearness."""

import numpy as np

from gpuclust.backends import Array, Backend

_LEAST_SQUARED = 1e-150


def memberships(
    points: Array, labels: Array, strengths: Array, exemplars: Array, owners: Array, count: int, backend: Backend
) -> Array:
    """(n, count) rows that sum to 1. Shares fall as the squared distance to a cluster's nearest exemplar."""
    xp, n = backend.xp, len(points)
    center = exemplars.mean(axis=0)
    points, exemplars = points - center, exemplars - center
    squared = (points * points).sum(axis=1)[:, None] - 2 * points @ exemplars.T + (exemplars * exemplars).sum(axis=1)
    least, slots = xp.full(n * count, np.inf), xp.arange(n)[:, None] * count + owners
    backend.arrays.minimum_at(least, slots.ravel(), xp.maximum(squared, _LEAST_SQUARED).ravel())
    shares = 1 / least.reshape(n, count)
    shares *= ((1 - strengths) / shares.sum(axis=1))[:, None]
    shares[xp.arange(n), xp.maximum(labels, 0)] += strengths
    return shares
