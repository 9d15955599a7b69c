"""Float64 brute force, and inputs of the kinds that strain a search."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import cdist

from gpuclust.backends import to_host

KINDS = ("blobs", "uniform", "lattice", "heavy", "copies", "tight", "outlier", "shifted")


def sample(kind, n, d, seed=0, dtype=np.float64):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(n, d))
    sites = random.uniform(-10, 10, (5, d))[random.integers(0, 5, n)]
    rows = {
        "blobs": lambda: sites + noise,
        "uniform": lambda: random.random((n, d)),
        "lattice": lambda: random.integers(0, max(2, round((4 * n) ** (1 / d))), (n, d)),  # exact ties
        "heavy": lambda: np.exp(3 * random.normal(size=(n, 1))) * noise,
        "copies": lambda: (sites + noise)[np.minimum(random.zipf(1.3, n), n) - 1],
        "tight": lambda: 1e3 * sites + 1e-3 * noise,
        "outlier": lambda: np.where(np.arange(n)[:, None] == n // 2, 1e12, sites + noise),
        "shifted": lambda: sites + noise + (1e9 if dtype == np.float64 else 1e4),
    }[kind]()
    return rows.astype(dtype)


def squared_distances(X, Y=None):
    return cdist(X, X if Y is None else Y, "sqeuclidean")


def nearest(squared, k, leave_out_self=True):
    """(squared distances, indices), ties to the lower index."""
    if leave_out_self:
        squared = np.where(np.eye(len(squared), dtype=bool), np.inf, squared)
    indices = np.argsort(squared, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(squared, indices, axis=1), indices


def reachability(distances, min_samples):
    core = np.sort(distances, axis=1)[:, min_samples - 1]
    return np.maximum(distances, np.maximum.outer(core, core))


def kruskal(weights, limit=np.inf):
    """(edges, weights) of the forest that the order (weight, lower row, higher row) makes unique."""
    lower, higher = np.nonzero(np.triu(weights <= limit, 1))
    order = np.argsort(weights[lower, higher], kind="stable")
    sets, edges = DisjointSet(range(len(weights))), []
    for pair in zip(lower[order].tolist(), higher[order].tolist(), strict=True):
        if sets.merge(*pair):
            edges.append(pair)
            if sets.n_subsets == 1:
                break
    edges = np.array(edges, int).reshape(-1, 2)
    return edges, weights[edges[:, 0], edges[:, 1]]


def assert_close(found, expected):
    np.testing.assert_allclose(to_host(found), expected, rtol=1e-12, atol=0)


def assert_equal(found, expected):
    np.testing.assert_array_equal(to_host(found), to_host(expected))


def assert_are_nearest(indices, squared, leave_out_self=True):
    """Exact ties go to the lower index. Sums too large to be exact may tie within rounding, and then go either way."""
    indices = to_host(indices)
    least, expected = nearest(squared, indices.shape[1], leave_out_self)
    assert_close(np.take_along_axis(squared, indices, axis=1), least)
    assert_equal(indices[least < 2**53], expected[least < 2**53])
    assert np.diff(np.sort(indices, axis=1)).all()


def assert_is_least_forest(tree, weights, limit=np.inf):
    """Holds for any choice among tied edges."""
    assert_close(tree.weights, kruskal(weights, limit)[1])
    assert_close(tree.weights, weights[tree.edges[:, 0], tree.edges[:, 1]])
    sets = DisjointSet(range(len(weights)))
    assert all(sets.merge(*pair) for pair in tree.edges.tolist())


def assert_is_radius_graph(graph, distances, radius):
    rows, columns = np.nonzero((distances <= radius) & ~np.eye(len(distances), dtype=bool))
    assert graph.shape == distances.shape
    assert_equal(graph.indptr, np.searchsorted(rows, np.arange(len(distances) + 1)))
    assert_equal(graph.indices, columns)
    assert_close(graph.data, distances[rows, columns])


def radius_between_distances(distances, share):
    """A radius that about `share` of the pairs lie within, and that no rounding can move a pair across."""
    values = np.unique(distances)
    values = values[np.append(np.diff(values) > 1e-9 * values[1:], True)]
    above = np.clip(np.searchsorted(values, np.quantile(distances, share)), 1, len(values) - 1)
    return float(values[above - 1] + 1e-10 * values[above])
