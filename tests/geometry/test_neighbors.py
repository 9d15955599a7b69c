import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust import nearest_neighbors, radius_neighbors
from gpuclust.backends.memory import limited_to
from gpuclust.errors import TooLargeError
from gpuclust.geometry.index import NeighborIndex
from tests.geometry import truth
from tests.geometry.truth import KINDS, assert_close, assert_equal, sample


def check_nearest(X, k, backend):
    distances, indices = nearest_neighbors(X, k, backend=backend)
    squared = truth.squared_distances(X)
    assert (distances.dtype, indices.dtype) == (np.float64, np.int32)
    assert_close(distances, np.sqrt(truth.nearest(squared, k)[0]))
    truth.assert_are_nearest(indices, squared)


def check_queries(X, queries, k, engine):
    distances, indices = NeighborIndex(engine.arrays.asarray(X), "euclidean", engine).nearest(
        k, engine.arrays.asarray(queries)
    )
    squared = truth.squared_distances(queries, X)
    assert_close(distances**2, truth.nearest(squared, k, leave_out_self=False)[0])
    truth.assert_are_nearest(indices, squared, leave_out_self=False)


def check_radius(X, share, backend):
    distances = cdist(X, X)
    radius = truth.radius_between_distances(distances, share)
    truth.assert_is_radius_graph(radius_neighbors(X, radius, backend=backend), distances, radius)


@pytest.mark.parametrize("kind", KINDS)
def test_nearest_equal_brute_force(kind, n, d, backend):
    check_nearest(sample(kind, n, d), 6, backend)


def test_no_row_is_its_own_neighbour_where_tiles_share_a_centre(n, backend, use_index):
    """Most values are 0, and so is every tile's median."""
    random = np.random.default_rng(0)
    n = 1500 if backend == "cpu" else n
    use_index("tiles", n // 6)
    check_nearest((random.random((n, 40)) < 0.1) * random.random((n, 40)), 5, backend)


@pytest.mark.parametrize("kind", KINDS)
def test_radius_graph_equals_brute_force(kind, n, d, backend):
    check_radius(sample(kind, n, d), 0.05, backend)


@pytest.mark.parametrize("kind", ["blobs", "tight", "shifted"])
def test_float32_rows_are_measured_in_float64(kind, n, d, backend):
    X = sample(kind, n, d, dtype=np.float32)
    check_nearest(X, 4, backend)
    check_radius(X, 0.03, backend)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dimension", [1, 4, 5, 7, 8, 16, 31, 32, 33, 64, 129, 768, 3001])
def test_any_dimension(dimension, dtype, backend):
    X = sample("blobs", 70 if dimension < 500 else 20, dimension, dtype=dtype)
    check_nearest(X, 3, backend)
    check_radius(X, 0.1, backend)


@pytest.mark.parametrize("k", [1, 2, 15, 16, 17, 32, 33, 65, 139])
@pytest.mark.parametrize(("index", "dimension"), [("tree", 3), ("tiles", 9)])
def test_any_k_up_to_all_other_rows(k, index, dimension, use_index, backend):
    use_index(index)
    check_nearest(sample("lattice", 140, dimension), k, backend)


@pytest.mark.parametrize("rows", [2, 3, 33, 129, 257])
@pytest.mark.parametrize("dimension", [2, 12])
def test_any_number_of_rows(rows, dimension, backend):
    X = sample("uniform", rows, dimension)
    check_nearest(X, min(rows - 1, 5), backend)
    check_radius(X, 0.6 if rows < 5 else 0.05, backend)


def test_cosine(n, d, backend):
    X = sample("blobs", n, d, dtype=np.float32)
    units = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    expected = truth.squared_distances(units) / 2
    np.testing.assert_allclose(expected, cdist(X, X, "cosine"), atol=1e-14)
    distances, indices = nearest_neighbors(X, 5, metric="cosine", backend=backend)
    np.testing.assert_allclose(distances, truth.nearest(expected, 5)[0], rtol=1e-7)
    assert_equal(indices, truth.nearest(expected, 5)[1])
    radius = truth.radius_between_distances(expected, 0.05) * (1 + 1e-7)
    graph = radius_neighbors(X, radius, metric="cosine", backend=backend)
    np.testing.assert_allclose(graph.toarray(), np.where(expected <= radius, expected, 0), rtol=1e-7)


def test_pairs_at_exactly_the_radius_are_neighbours(n, d, backend):
    X = sample("lattice", n, d)
    distances = cdist(X, X)
    for radius in (0.0, np.sqrt(2.0), np.sqrt(5.0), np.nextafter(np.sqrt(5.0), 0)):
        truth.assert_is_radius_graph(radius_neighbors(X, radius, backend=backend), distances, radius)


def test_a_reported_distance_is_within_that_radius(d, backend):
    X = sample("blobs", 60, d)
    distances, indices = nearest_neighbors(X, 1, backend=backend)
    for row in range(3):
        assert radius_neighbors(X, distances[row, 0], backend=backend)[row, indices[row, 0]] == distances[row, 0]
        assert radius_neighbors(X, np.nextafter(distances[row, 0], 0), backend=backend)[row].nnz == 0


@pytest.mark.parametrize("radius", [1e-9, 1e9, 1e200])
def test_radius_that_joins_nothing_or_everything(radius, d, backend):
    X = sample("blobs", 70, d)
    truth.assert_is_radius_graph(radius_neighbors(X, radius, backend=backend), cdist(X, X), radius)


@pytest.mark.parametrize("rows", [600, 5000])
def test_radius_graph_that_cannot_fit_is_refused_with_its_size(rows, backend):
    if backend == "cuda" and rows > 600:
        pytest.skip("the sample alone is slow under emulation; the GPU tests cover it")
    with limited_to("2MB"), pytest.raises(TooLargeError, match=r"pairs of rows needs .*B"):
        radius_neighbors(sample("uniform", rows, 2), 5, backend=backend)


@pytest.mark.parametrize("kind", ["blobs", "lattice", "copies", "outlier"])
def test_queries_against_another_set(kind, n, d, engine):
    X = sample(kind, n, d)
    queries = np.vstack([sample(kind, 40, d, seed=1), X[:10], 3 * X[10:13] + 100])
    for k in (1, 7):
        check_queries(X, queries, k, engine)
    if engine.name == "cpu":  # which takes another path for more than a few
        check_queries(X, np.tile(queries, (6, 1)), 7, engine)


@pytest.mark.parametrize(("rows", "queries", "k"), [(1, 1, 1), (1, 50, 1), (50, 1, 50)])
def test_one_query_or_one_row(rows, queries, k, d, engine):
    X, Q = sample("blobs", rows, d, dtype=np.float32), sample("blobs", queries, d, seed=1)
    check_queries(X, Q, k, engine)


@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
def test_nearest_row_with_queries_on_another_scale(scale, d, engine):
    X, Q = sample("blobs", 80, d), sample("blobs", 30, d, seed=1) * scale
    found = NeighborIndex(engine.arrays.asarray(X), "euclidean", engine).nearest(1, engine.arrays.asarray(Q))
    distance, index = (values[:, 0] for values in found)
    distances = cdist(Q, X)
    assert_close(distance, distances.min(axis=1))
    assert_close(distance, distances[np.arange(30), index.tolist()])
