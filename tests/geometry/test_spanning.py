import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust import minimum_spanning_tree, radius_neighbors
from tests.geometry import truth
from tests.geometry.truth import KINDS, assert_close, assert_equal, sample


def check_tree(X, backend, min_samples=1, radius=None):
    tree = minimum_spanning_tree(X, radius=radius, min_samples=min_samples, backend=backend)
    weights = truth.reachability(cdist(X, X), min_samples)
    limit = np.inf if radius is None else radius
    assert (tree.edges.dtype, tree.weights.dtype) == (np.int32, np.float64)
    # Copies join their first row instead, and an outlier's edges tie within rounding.
    if (min_samples > 1 and len(np.unique(X, axis=0)) < len(X)) or weights.max() > 1e11:
        truth.assert_is_least_forest(tree, weights, limit)
    else:
        edges, expected = truth.kruskal(weights, limit)
        assert_close(tree.weights, expected)
        assert_equal(tree.edges, edges)


@pytest.mark.parametrize("min_samples", [1, 5])
@pytest.mark.parametrize("kind", KINDS)
def test_edges_equal_kruskal(kind, min_samples, n, d, backend):
    check_tree(sample(kind, n, d), backend, min_samples)


@pytest.mark.parametrize("min_samples", [1, 4])
@pytest.mark.parametrize("kind", ["uniform", "lattice", "heavy"])
def test_short_lists_leave_most_edges_to_the_search(kind, min_samples, n, d, engine, backend, monkeypatch):
    monkeypatch.setattr(engine.search, "list_length", lambda n, d: 1)
    X = sample(kind, n, d, dtype=np.float32)
    check_tree(X[np.sort(np.unique(X, axis=0, return_index=True)[1])], backend, min_samples)


@pytest.mark.parametrize(("kind", "min_samples"), [("blobs", 1), ("blobs", 3), ("copies", 6), ("lattice", 1)])
def test_radius_gives_a_forest(kind, min_samples, n, d, backend):
    X = sample(kind, n, d)
    for share in (0.0, 0.02, 0.3):
        check_tree(X, backend, min_samples, truth.radius_between_distances(cdist(X, X), share))


def test_an_edge_at_exactly_the_radius_is_kept(d, backend):
    X = sample("blobs", 90, d)
    whole = minimum_spanning_tree(X, backend=backend)
    radius = whole.weights[-2]
    assert_equal(minimum_spanning_tree(X, radius=radius, backend=backend).edges, whole.edges[:-1])
    below = np.nextafter(radius, 0)
    assert_equal(minimum_spanning_tree(X, radius=below, backend=backend).edges, whole.edges[:-2])


@pytest.mark.parametrize("seed", range(16))
def test_small_random_sets(seed, use_index, backend):
    random = np.random.default_rng(seed)
    rows, dimension = int(random.integers(2, 60)), int(random.integers(1, 9))
    use_index("tree" if dimension <= 3 and seed % 2 else "tiles", int(random.integers(2, 20)))
    X = sample(KINDS[seed % len(KINDS)], rows, dimension, seed, random.choice([np.float32, np.float64]))
    check_tree(X, backend)
    check_tree(X, backend, int(random.integers(1, rows + 1)))


@pytest.mark.parametrize("dimension", [1, 5, 33, 257, 2049])
def test_any_dimension(dimension, backend):
    check_tree(sample("blobs", 90 if dimension < 500 else 50, dimension, dtype=np.float32), backend)


def test_copies_join_their_first_row_at_their_core_distance(backend):
    tree = minimum_spanning_tree([[0.0], [5.0], [2.0], [5.0], [5.0]], min_samples=4, backend=backend)
    assert tree.edges.tolist() == [[1, 2], [1, 3], [1, 4], [0, 1]]
    assert tree.weights.tolist() == [3, 3, 3, 5]


@pytest.mark.parametrize("min_samples", [1, 4])
def test_cosine(min_samples, d, backend):
    X = sample("blobs", 100, d)
    tree = minimum_spanning_tree(X, metric="cosine", min_samples=min_samples, backend=backend)
    weights = truth.reachability(cdist(X, X, "cosine"), min_samples)
    np.testing.assert_allclose(tree.weights, truth.kruskal(weights)[1], rtol=1e-7, atol=1e-14)


def test_subtrees_of_overlapping_hyperspheres_merge_into_the_radius_forest(d, backend):
    """Take the tree inside the sphere round each row, and merge them where they overlap, dropping cycles."""
    X = sample("blobs", 100, d)
    distances = cdist(X, X)
    radius = truth.radius_between_distances(distances, 0.08)
    graph = radius_neighbors(X, radius, backend=backend)
    union = np.full_like(distances, np.inf)
    for centre in range(len(X)):
        inside = np.sort(np.append(graph[centre].indices, centre))
        edges, weights = truth.kruskal(distances[np.ix_(inside, inside)], radius)
        union[inside[edges[:, 0]], inside[edges[:, 1]]] = weights
    forest = minimum_spanning_tree(X, radius=radius, backend=backend)
    assert 30 < len(forest.edges) < 99
    assert_equal(forest.edges, truth.kruskal(union, radius)[0])
