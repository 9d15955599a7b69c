"""The public geometry functions. Device input gives device output."""

from functools import partial
from typing import Any

from gpuclust.backends import Array, is_on_device, select_backend
from gpuclust.backends.memory import limited_to
from gpuclust.core.estimator import backend_holding, like_input, open_matrix
from gpuclust.core.jobs import choose_workers
from gpuclust.core.space import refuse_zero_rows, zero_rows
from gpuclust.core.validation import SEARCH_METRICS, as_matrix, check_choice, check_integer, check_number, finite_rows
from gpuclust.errors import InputError
from gpuclust.geometry.index import NeighborIndex
from gpuclust.geometry.neighbors import BYTES_PER_PAIR, core_distances, search_seconds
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
    index = _index(matrix, metric, backend)
    index.backend.require(len(index) * k * BYTES_PER_PAIR, f"listing {k:,} neighbours of {len(index):,} rows")
    distances, indices = index.nearest(int(k))
    return like_input(distances, matrix), like_input(indices, matrix)


def radius_neighbors(X: Any, radius: float, *, metric: str = "euclidean", backend: str = "auto") -> Any:
    """An (n, n) CSR matrix of the distances of at most `radius`, without the diagonal.

    Equal rows are neighbours, stored as explicit zeros.
    """
    check_number("radius", radius, 0)
    matrix = as_matrix(X)
    distances, columns, starts = (like_input(part, matrix) for part in _index(matrix, metric, backend).within(radius))
    return backend_holding(matrix).arrays.csr_matrix(distances, columns, starts, (len(matrix), len(matrix)))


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
        refuse_zero_rows(placed.is_zero)
        limit, distinct = placed.space.squared_limit(radius), distinct_points(placed.points, engine)
        cores = partial(core_distances, copies=distinct.copies, min_samples=int(min_samples), backend=engine)
        has_cores = min_samples > 1
        lists, forest = connect(
            distinct.points, k, limit, engine, cores=cores if has_cores else None, wants_lists=has_cores
        )
        tree = tree_of_rows(forest, distinct, placed.space, engine, core=cores(lists), limit=limit)
    return SpanningTree(like_input(tree.edges, matrix), like_input(tree.weights, matrix))


def _index(matrix: Any, metric: str, backend: str) -> NeighborIndex:
    check_choice("metric", metric, SEARCH_METRICS)
    engine = select_backend(backend, cpu_seconds=search_seconds(*matrix.shape), on_device=is_on_device(matrix))
    rows = finite_rows(matrix, engine, for_search=True)
    if metric == "cosine":
        refuse_zero_rows(zero_rows(rows, metric, engine))
    return NeighborIndex(rows, metric, engine)
