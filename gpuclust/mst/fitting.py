"""From rows to labels: geometry first, then cutting."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.backends import Backend
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import numbers_by_size
from gpuclust.core.jobs import Workers
from gpuclust.errors import InputError
from gpuclust.geometry.points import Placement, distinct_points, place
from gpuclust.geometry.spanning import SpanningTree, tree_of_rows
from gpuclust.mst.counting import Count
from gpuclust.mst.cutting import BYTES_PER_POINT, Clusters, Settings, find_clusters
from gpuclust.mst.neighbor_tree import NEIGHBORS, measure, near_duplicates


@dataclass(frozen=True)
class Fit:
    clusters: Clusters  # labels by row, numbered from the largest cluster down
    tree: SpanningTree


def fit_rows(
    matrix: Any, metric: str, radius: float | None, settings: Settings, workers: Workers, checkpoint: Checkpoint
) -> Fit:
    """Rows with no place under the metric get the label -1 and no edge."""
    backend, xp = workers.backend, workers.backend.xp
    placement = place(matrix, metric, NEIGHBORS, workers, BYTES_PER_POINT * matrix.shape[0])
    if placement.is_zero is None:
        return _fit_placed(placement, radius, settings, backend, checkpoint)
    labels, placed = xp.full(matrix.shape[0], -1, np.int32), xp.flatnonzero(~placement.is_zero).astype(np.int32)
    if not placed.size:
        nothing = Clusters(labels, 0, Count.only(0, "Every row is all zeros, and so has no direction."))
        return Fit(nothing, SpanningTree(xp.empty((0, 2), np.int32), xp.empty(0)))
    fit = _fit_placed(placement, radius, settings, backend, checkpoint)
    labels[placed] = fit.clusters.labels
    tree = SpanningTree(placed[fit.tree.edges], fit.tree.weights)
    return Fit(Clusters(labels, fit.clusters.count, fit.clusters.evidence), tree)


def _fit_placed(
    placement: Placement, radius: float | None, settings: Settings, backend: Backend, checkpoint: Checkpoint
) -> Fit:
    space = placement.space
    limit = space.squared_limit(radius)
    distinct = distinct_points(placement.points, backend)
    points, of_row, wanted = distinct.points, distinct.of_row, settings.n_clusters or 1
    if wanted > len(points):
        raise InputError(
            f"n_clusters is {wanted:,}, but X has only {len(points):,} distinct rows (n_samples={len(of_row)})"
        )
    backend.require(BYTES_PER_POINT * len(points), f"clustering {len(points):,} distinct rows")
    neighbor_tree = measure(points, distinct.copies, limit, backend, checkpoint)
    tree = tree_of_rows(neighbor_tree.forest, distinct, space, backend, limit=limit)
    if radius is None and settings.cut != "length":
        sites = near_duplicates(neighbor_tree, settings.min_cluster_size, backend)
        if sites is not None and len(sites.copies) >= wanted:
            neighbor_tree, of_row = (
                measure(points[sites.first_points], sites.copies, limit, backend),
                sites.of_point[of_row],
            )
    with progress.task("Cutting the tree"):
        clusters = find_clusters(neighbor_tree, settings, backend)
    numbers = numbers_by_size(clusters.labels, clusters.count, backend, neighbor_tree.copies)
    return Fit(Clusters(numbers[clusters.labels][of_row], clusters.count, clusters.evidence), tree)
