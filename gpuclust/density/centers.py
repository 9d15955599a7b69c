"""The centres of HDBSCAN's clusters, on the host and one cluster at a time."""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from gpuclust.backends import CPU
from gpuclust.core.rows import RowSource

_MEDOID_MEGABYTES = 64


def centroids(rows: RowSource, labels: np.ndarray, strengths: np.ndarray, count: int) -> np.ndarray:
    """(count, d) each cluster's mean row, weighted by strength."""
    found = np.zeros((count, rows.matrix.shape[1]))
    for cluster, members in enumerate(_members(labels, count)):
        found[cluster] = np.average(rows.read(members, CPU), axis=0, weights=strengths[members])
    return found


def medoids(rows: RowSource, labels: np.ndarray, strengths: np.ndarray, count: int, metric: str) -> np.ndarray:
    """(count, d) each cluster's row with the least sum of distances to the others, weighted by their strength."""
    found = np.zeros((count, rows.matrix.shape[1]))
    for cluster, members in enumerate(_members(labels, count)):
        own, weights = rows.read(members, CPU).astype(np.float64), strengths[members]
        chunks = pairwise_distances_chunked(own, metric=metric, working_memory=_MEDOID_MEGABYTES)
        found[cluster] = own[np.concatenate([(chunk * weights).sum(axis=1) for chunk in chunks]).argmin()]
    return found


def _members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(count)))[1:]
