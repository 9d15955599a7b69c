"""The public geometry functions. Device input gives device output."""

from typing import Any

from gpuclust.backends import CPU, Array, Backend, is_on_device, select_backend
from gpuclust.errors import InputError
from gpuclust.estimator import like_input
from gpuclust.geometry.duplicates import merge_duplicates
from gpuclust.geometry.neighbors import core_distances, nearest, search_seconds, within
from gpuclust.geometry.space import Space, choose_space, zero_rows
from gpuclust.geometry.spanning import SpanningTree, neighbor_lists, spanning_forest, tree_of_rows
from gpuclust.geometry.tiles import build_index
from gpuclust.validation import METRICS, as_matrix, check_choice, check_integer, check_number, finite_rows


def nearest_neighbors(X: Any, k: int, *, metric: str = "euclidean", backend: str = "auto") -> tuple[Array, Array]:
    """Each row's k nearest other rows: (n, k) float64 distances and int32 indices, nearest first.

    Ties go to the lower index.
    """
    check_integer("k", k, 1)
    matrix = as_matrix(X)
    if k >= len(matrix):
        raise InputError(f"k must be below the number of rows, {len(matrix)}, not {k}")
    points, space, engine = _points(matrix, metric, backend)
    found = nearest(points, int(k), engine)
    return like_input(space.distance(found.squared), matrix), like_input(found.indices, matrix)


def radius_neighbors(X: Any, radius: float, *, metric: str = "euclidean", backend: str = "auto") -> Any:
    """An (n, n) CSR matrix of the distances of at most `radius`, without the diagonal.

    Equal rows are neighbours, stored as explicit zeros.
    """
    check_number("radius", radius, 0)
    matrix = as_matrix(X)
    points, space, engine = _points(matrix, metric, backend)
    squared, columns, row_starts = within(points, space.squared_limit(radius), engine)
    parts = (like_input(part, matrix) for part in (space.distance(squared), columns, row_starts))
    owner = select_backend("cuda") if is_on_device(matrix) else CPU
    return owner.arrays.csr_matrix(next(parts), next(parts), next(parts), (len(matrix), len(matrix)))


def minimum_spanning_tree(
    X: Any,
    *,
    radius: float | None = None,
    min_samples: int = 1,
    metric: str = "euclidean",
    backend: str = "auto",
) -> SpanningTree:
    """The exact minimum spanning tree of the rows, as `.edges` (e, 2) and ascending `.weights` (e,).

    With `radius`, no heavier edge exists and the result is a forest. With `min_samples` above 1, an edge
    weighs at least each end's distance to its `min_samples`-th nearest row, counting the row itself.
    """
    if radius is not None:
        check_number("radius", radius, 0)
    check_integer("min_samples", min_samples, 1)
    matrix = as_matrix(X)
    if min_samples > len(matrix):
        raise InputError(f"min_samples must be at most the number of rows, {len(matrix)}, not {min_samples}")
    points, space, engine = _points(matrix, metric, backend)
    limit = space.squared_limit(radius)
    distinct = merge_duplicates(points, engine)
    index = build_index(distinct.points, engine)
    lists = neighbor_lists(index, engine.search.list_length(*distinct.points.shape) + int(min_samples) - 1, engine)
    core = core_distances(lists, distinct.copies, int(min_samples), engine) if min_samples > 1 else None
    forest = spanning_forest(index, lists, engine, core=core, limit=limit)
    tree = tree_of_rows(forest, distinct, space, engine, core=core, limit=limit)
    return SpanningTree(like_input(tree.edges, matrix), like_input(tree.weights, matrix))


def _points(matrix: Any, metric: str, backend: str) -> tuple[Array, Space, Backend]:
    check_choice("metric", metric, METRICS)
    engine = select_backend(backend, cpu_seconds=search_seconds(*matrix.shape), on_device=is_on_device(matrix))
    rows = finite_rows(matrix, engine)
    if (is_zero := zero_rows(rows, metric, engine)).any():
        raise InputError(f"row {int(is_zero.argmax())} of X is all zeros, so it has no cosine distance")
    space = choose_space(metric, engine, rows)
    return space.place(rows, engine), space, engine
