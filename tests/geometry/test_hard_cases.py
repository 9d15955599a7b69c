"""Small inputs that break other libraries."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust import minimum_spanning_tree, nearest_neighbors, radius_neighbors
from gpuclust.errors import InputError
from tests.geometry import truth
from tests.geometry.truth import assert_close, assert_equal, sample


@pytest.fixture(params=["tree", "tiles"])
def either_index(request, use_index):
    use_index(request.param)


def test_a_bridge_that_no_neighbour_graph_holds(either_index, backend):
    steps = 0.001 * np.arange(40)
    X = np.vstack([np.c_[np.concatenate([-steps, 1 + steps]), np.zeros(80)], [0.5, 1.2]])
    assert minimum_spanning_tree(X, backend=backend).weights.sum() == pytest.approx(2.378)


def test_unit_grid(either_index, backend):
    tree = minimum_spanning_tree(np.indices((10, 10)).reshape(2, -1).T, backend=backend)
    assert tree.weights.sum() == 99
    assert tree.edges.tolist() == sorted([[i, i + 1] for i in range(9)] + [[i, i + 10] for i in range(90)])


def test_core_distances_count_the_row_itself(either_index, backend):
    X = [[0], [1], [3], [7]]
    assert nearest_neighbors(X, 1, backend=backend)[0].ravel().tolist() == [1, 1, 2, 4]
    assert minimum_spanning_tree(X, min_samples=2, backend=backend).weights.tolist() == [1, 2, 4]
    assert minimum_spanning_tree(X, min_samples=3, backend=backend).weights.tolist() == [3, 3, 6]


def test_twins_have_an_edge_of_weight_zero(either_index, backend):
    X = [[1.0, 0.0], [9.0, 6.0], [1.0, -0.0]]
    tree = minimum_spanning_tree(X, backend=backend)
    assert (tree.edges.tolist(), tree.weights.tolist()) == ([[0, 2], [0, 1]], [0, 10])
    graph = radius_neighbors(X, 1, backend=backend)
    assert (graph.indices.tolist(), graph.data.tolist()) == ([2, 0], [0, 0])


@pytest.mark.parametrize(("sites", "copies"), [(1, 30), (2, 20), (8, 500)])
def test_few_sites_with_many_copies(sites, copies, d, backend):
    places = sample("blobs", sites, d)
    X = np.tile(places, (copies, 1))
    between = truth.kruskal(cdist(places, places))[1]
    for min_samples in (1, 5):
        weights = minimum_spanning_tree(X, min_samples=min_samples, backend=backend).weights
        assert_close(weights, np.concatenate([np.zeros(len(X) - sites), between]))
    distances, indices = nearest_neighbors(X, 3, backend=backend)
    assert not distances.any()
    assert indices[[0, -1]].tolist() == [
        [sites, 2 * sites, 3 * sites],
        [sites - 1, 2 * sites - 1, 3 * sites - 1],
    ]


def test_one_row(d, backend):
    tree = minimum_spanning_tree(np.ones((1, d)), backend=backend)
    assert (tree.edges.shape, tree.weights.shape) == ((0, 2), (0,))
    assert radius_neighbors(np.ones((1, d)), 1, backend=backend).nnz == 0


def test_float32_far_from_the_origin(either_index, backend):
    graph = radius_neighbors(np.float32([[400000], [400001], [400005]]), 2, backend=backend)
    assert graph.toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [(np.float32, e) for e in (-100, -22, 44, 100)] + [(np.float64, e) for e in (-1000, -100, 100, 900)],
)
def test_scale_changes_nothing(dtype, exponent, d, backend):
    X, scale = sample("blobs", 80, d, dtype=dtype), 2.0**exponent
    edges, weights = truth.kruskal(cdist(X, X))
    tree = minimum_spanning_tree(X * dtype(scale), backend=backend)
    assert_equal(tree.edges, edges)
    assert_close(tree.weights / scale, weights)
    radius = truth.radius_between_distances(cdist(X, X), 0.1)
    graph = radius_neighbors(X * dtype(scale), radius * scale, backend=backend)
    assert graph.nnz == (cdist(X, X) <= radius).sum() - len(X)


@pytest.mark.parametrize(("dtype", "tiny"), [(np.float32, 1e-30), (np.float64, 1e-30), (np.float64, 1e-110)])
def test_structure_far_below_the_largest_value(dtype, tiny, d, backend):
    X = np.vstack([sample("blobs", 70, d) * tiny, sample("blobs", 30, d, seed=1)]).astype(dtype)
    truth.assert_is_least_forest(minimum_spanning_tree(X, backend=backend), cdist(X, X))
    assert_close(nearest_neighbors(X, 4, backend=backend)[0], truth.nearest(cdist(X, X), 4)[0])


def test_cosine_ignores_the_length_of_a_row(d, backend):
    X = sample("blobs", 80, d)
    factors = 10.0 ** np.random.default_rng(0).uniform(-250, 250, (80, 1))
    plain, scaled = (minimum_spanning_tree(rows, metric="cosine", backend=backend) for rows in (X, X * factors))
    assert_equal(scaled.edges, plain.edges)


def test_cosine_names_a_zero_row(backend):
    with pytest.raises(InputError, match="row 1 "):
        nearest_neighbors([[1, 2], [0, 0], [3, 1]], 1, metric="cosine", backend=backend)


@pytest.mark.parametrize("dimension", [2, 20])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1.7e308, -1e200])
def test_values_that_cannot_be_measured_are_named(value, dimension, backend):
    X = sample("blobs", 10, dimension)
    X[7, 1] = value
    with pytest.raises(InputError, match="row 7, column 1"):
        minimum_spanning_tree(X, backend=backend)
