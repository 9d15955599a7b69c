"""From rows to labels: measure the tree, cut it, choose the count, and flag outliers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import numbers_by_size
from gpuclust.core.jobs import Workers
from gpuclust.core.rows import RowSource
from gpuclust.core.space import Space
from gpuclust.core.validation import too_few_rows
from gpuclust.geometry.points import distinct_points, place
from gpuclust.geometry.spanning import SpanningTree, in_order, tree_of_rows
from gpuclust.mst.choosing import GapTrial, Sample, choose_count, weighed_gaps
from gpuclust.mst.cutting import BYTES_PER_POINT, CutSettings, Cutter, GraphCuts
from gpuclust.mst.neighbor_tree import NEIGHBORS, NeighborTree, measure, near_duplicates
from gpuclust.mst.noise import flag_outliers
from gpuclust.mst.ordering import columns_in_order, order_by_value, sample_in_order
from gpuclust.selection.choice import Choice
from gpuclust.selection.levels import Labellings
from gpuclust.selection.score import SAMPLE_SIZE


@dataclass(frozen=True)
class Measured:
    """All that labelling at any count needs."""

    neighbor_tree: NeighborTree
    point_of_row: Array  # (n,) int32; -1 for the rows that have no place
    settings: CutSettings

    def on(self, backend: Backend) -> "Measured":
        return Measured(self.neighbor_tree.on(backend), backend.arrays.asarray(self.point_of_row), self.settings)


@dataclass(frozen=True)
class Levels:
    labels: Array  # (n,) int32
    choice: Choice
    cut_scores: np.ndarray  # for each of the choice's counts
    kept: Labellings | None  # the choice's levels, if there are several


def measure_rows(
    matrix: Any, metric: str, radius: float | None, settings: CutSettings, workers: Workers, checkpoint: Checkpoint
) -> tuple[SpanningTree, Measured | None]:
    """Rows with no place under the metric get no edge. None if no row has a place."""
    backend, xp, n = workers.backend, workers.backend.xp, matrix.shape[0]
    placement = place(matrix, metric, NEIGHBORS, workers, BYTES_PER_POINT * n)
    rows = xp.flatnonzero(xp.ones(n, bool) if placement.is_zero is None else ~placement.is_zero).astype(np.int32)
    if not rows.size:
        return SpanningTree(xp.empty((0, 2), np.int32), xp.empty(0)), None
    limit, distinct = placement.space.squared_limit(radius), distinct_points(placement.points, backend)
    points, of_row, wanted = distinct.points, distinct.of_row, settings.n_clusters or 1
    if wanted > len(points):
        raise too_few_rows("n_clusters", wanted, len(points))
    backend.require(BYTES_PER_POINT * len(points), f"clustering {len(points):,} distinct rows")
    order = order_by_value(RowSource(matrix, workers), rows[distinct.first_rows])
    points, of_row = points[order], xp.argsort(order).astype(np.int32)[of_row]
    neighbor_tree = measure(points, distinct.copies[order], limit, backend, checkpoint)
    forest = in_order(order[neighbor_tree.forest.edges], neighbor_tree.forest.squared, backend)
    tree = tree_of_rows(forest, distinct, placement.space, backend, limit=limit)
    if radius is None and settings.cut != "length":
        groups = near_duplicates(neighbor_tree, settings.min_cluster_size, backend)
        if groups is not None and len(groups.copies) >= wanted:
            neighbor_tree = measure(points[groups.first_points], groups.copies, limit, backend)
            of_row = groups.of_point[of_row]
    point_of_row = xp.full(n, -1, np.int32)
    point_of_row[rows] = of_row
    return SpanningTree(rows[tree.edges], tree.weights), Measured(neighbor_tree, point_of_row, settings)


def find_levels(measured: Measured, rows: RowSource, metric: str) -> Levels:
    backend, settings = rows.workers.backend, measured.settings
    with progress.task("Cutting the tree"):
        cutter = Cutter(measured.neighbor_tree, settings, backend)
        trees, cuts = len(cutter.roots), None
        if cutter.can_cut and (settings.cut == "graph" or settings.n_clusters is None):
            cuts = GraphCuts(cutter, settings.n_clusters or 1)
        if cuts is None or len(cuts.pieces) == trees:
            choice = only_count(settings.n_clusters or trees, _why_uncut(cutter))
        elif settings.n_clusters:
            if (choice := weighed_gaps(cuts, cuts.gaps)).n_clusters == settings.n_clusters:
                choice = GapTrial(cuts, _sample(rows, metric, measured.point_of_row)).choice
            choice = choice.overruled(settings.n_clusters, "The count was given.")
        else:
            choice = choose_count(cuts, _sample(rows, metric, measured.point_of_row))
        cut_scores = cuts.gaps.min_max[choice.counts - 1] if cuts and len(cuts.pieces) > trees else np.zeros(1)
        found = {count: _finished(cutter.labels(count, cuts), cutter, measured) for count in choice.levels.tolist()}
    # The allowed cuts may run out before a count, and a radius may leave more trees.
    labels, made = found[choice.n_clusters], {count: int(each.max()) + 1 for count, each in found.items()}
    ranked = np.array([count for count in choice.ranked.tolist() if made[count] == count], np.int64)
    choice, kept = replace(choice, n_clusters=made[choice.n_clusters], ranked=ranked), None
    if len(found) > 1:
        pieces = to_host(measured.point_of_row % len(labels)).astype(np.min_scalar_type(len(labels)))
        kept = Labellings(pieces, np.array([to_host(each) for each in found.values()]))
    return Levels(labels[measured.point_of_row], choice, cut_scores, kept)


def labels_of_rows(measured: Measured, count: int, backend: Backend) -> Array:
    """As a fit with this count gives them."""
    measured = measured.on(backend)
    cutter = Cutter(measured.neighbor_tree, measured.settings, backend)
    return _finished(cutter.labels(count), cutter, measured)[measured.point_of_row]


def only_count(count: int, reason: str) -> Choice:
    return Choice(count, reason, counts=np.array([count]), scores=np.ones(1))


def _why_uncut(cutter: Cutter) -> str:
    if cutter.can_cut:
        return f"No cut leaves {cutter.settings.min_cluster_size} rows on both sides."
    return (
        "Each cluster is one repeated row." if len(cutter.roots) else "The radius joins no group as large as a cluster."
    )


def _sample(rows: RowSource, metric: str, point_of_row: Array) -> Sample:
    backend = rows.workers.backend
    values, points = sample_in_order(rows, point_of_row, SAMPLE_SIZE)
    if metric == "haversine":
        # On the host: a GPU's sines differ in the last bit, and the score draws its rows by their bits.
        points_on_sphere = Space(metric, is_double=True).transform(to_host(values), CPU)
        values, metric = backend.arrays.asarray(points_on_sphere), "euclidean"
    return Sample(to_host(columns_in_order(values, backend)), metric, points, backend)


def _finished(labels: Array, cutter: Cutter, measured: Measured) -> Array:
    """The points' labels with outliers flagged, numbered by size, and then a -1 for the rows that have no point."""
    backend, count = cutter.backend, int(labels.max()) + 1
    if cutter.settings.flags_outliers:
        labels = flag_outliers(
            labels, count, cutter.neighbor_tree, cutter.settings.min_cluster_size, backend, cutter.is_far
        )
    labels = backend.xp.concatenate([labels, backend.xp.full(1, -1, np.int32)])
    return numbers_by_size(labels[measured.point_of_row], count, backend)[labels]
