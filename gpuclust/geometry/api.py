"""The public geometry functions. Device input gives device output."""

from functools import partial
from typing import Any

from gpuclust.backends import CPU, Array, Backend, is_on_device, select_backend
from gpuclust.backends.memory import limited_to
from gpuclust.core.estimator import like_input, open_matrix
from gpuclust.core.jobs import choose_workers
from gpuclust.core.space import Space, choose_space, zero_rows
from gpuclust.core.validation import SEARCH_METRICS, as_matrix, check_choice, check_integer, check_number, finite_rows
from gpuclust.errors import InputError
from gpuclust.geometry.neighbors import core_distances, nearest, search_seconds, within
from gpuclust.geometry.points import connect, distinct_points, place
from gpuclust.geometry.spanning import SpanningTree, tree_of_rows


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
    memory_limit: int | str | None = None,
) -> SpanningTree:
    """The exact minimum spanning tree of the rows, as `.edges` (e, 2) and ascending `.weights` (e,).

    With `radius`, no heavier edge exists and the result is a forest. With `min_samples` above 1, an edge
    weighs at least each end's distance to its `min_samples`-th nearest row, counting the row itself.
    Rows that do not fit in memory, or in `memory_limit`, are streamed; the result is the same.
    """
    if radius is not None:
        check_number("radius", radius, 0)
    check_integer("min_samples", min_samples, 1)
    check_choice("metric", metric, SEARCH_METRICS)
    matrix = open_matrix(X)
    n, d = matrix.shape
    if min_samples > n:
        raise InputError(f"min_samples must be at most the number of rows, {n}, not {min_samples}")
    with limited_to(memory_limit):
        workers = choose_workers(backend, search_seconds(n, d), matrix)
        engine = workers.backend
        k = engine.search.list_length(n, d) + int(min_samples) - 1
        placed = place(matrix, metric, k, workers)
        _refuse_zero_rows(placed.is_zero)
        limit, distinct = placed.space.squared_limit(radius), distinct_points(placed.points, engine)
        cores = partial(core_distances, copies=distinct.copies, min_samples=int(min_samples), backend=engine)
        lists, forest = connect(distinct.points, k, limit, engine, cores=cores if min_samples > 1 else None)
        tree = tree_of_rows(forest, distinct, placed.space, engine, core=cores(lists), limit=limit)
    return SpanningTree(like_input(tree.edges, matrix), like_input(tree.weights, matrix))


def _refuse_zero_rows(is_zero: Array | None) -> None:
    if is_zero is not None and is_zero.any():
        raise InputError(f"row {int(is_zero.argmax())} of X is all zeros, so it has no cosine distance")


def _points(matrix: Any, metric: str, backend: str) -> tuple[Array, Space, Backend]:
    check_choice("metric", metric, SEARCH_METRICS)
    engine = select_backend(backend, cpu_seconds=search_seconds(*matrix.shape), on_device=is_on_device(matrix))
    rows = finite_rows(matrix, engine)
    _refuse_zero_rows(zero_rows(rows, metric, engine))
    space = choose_space(metric, engine, rows)
    return space.transform(rows, engine), space, engine
