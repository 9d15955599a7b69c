"""Sizes that only a real GPU can run."""

import numpy as np
import pytest

from gpuclust import minimum_spanning_tree, nearest_neighbors, radius_neighbors
from gpuclust.backends import select_backend, to_host
from gpuclust.errors import TooLargeError
from tests.geometry.truth import KINDS, assert_close, assert_equal, sample

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("dimension", "dtype"), [(2, np.float64), (3, np.float32), (32, np.float32), (77, np.float64)])
@pytest.mark.parametrize("kind", KINDS)
def test_gpu_equals_cpu(kind, dimension, dtype):
    X = sample(kind, 20_000, dimension, dtype=dtype)
    for min_samples in (1, 10):
        gpu, cpu = (minimum_spanning_tree(X, min_samples=min_samples, backend=b) for b in ("cuda", "cpu"))
        assert_close(gpu.weights, cpu.weights)
        if kind in ("lattice", "blobs"):
            assert_equal(gpu.edges, cpu.edges)
    gpu, cpu = (nearest_neighbors(X, 15, backend=b) for b in ("cuda", "cpu"))
    assert_close(gpu[0], cpu[0])
    is_ordinary = cpu[0][:, 0] < 1e9  # seen from the outlier, all rows tie within rounding
    assert_equal(gpu[1][is_ordinary], cpu[1][is_ordinary])
    if kind != "copies":
        radius = np.quantile(cpu[0][:, -1], 0.1) * (1 + 1e-9)
        gpu, cpu = (radius_neighbors(X, radius, backend=b) for b in ("cuda", "cpu"))
        assert_equal(gpu.indptr, cpu.indptr)
        assert_equal(gpu.indices, cpu.indices)
        assert_close(gpu.data, cpu.data)


def test_a_cluster_planted_past_2_to_the_31_values():
    engine = select_backend("cuda")
    n, dimension, planted = 2**20 + 4096, 2048, 50
    if engine.arrays.available_bytes() < 4 * n * dimension * 4:
        pytest.skip("needs 35 GB of GPU memory")
    xp = engine.xp
    # Rows lie along a line, so that tiles prune and the test is quick.
    X = xp.zeros((n, dimension), np.float32)
    X[:, 0] = 2 * xp.arange(n)
    X[-planted:, 0] = -1000
    X[-planted:, -1] = xp.arange(planted)
    forest = minimum_spanning_tree(X, radius=1.5, backend="cuda")
    assert forest.edges.tolist() == [[row, row + 1] for row in range(n - planted, n - 1)]
    assert_equal(forest.weights, np.ones(planted - 1))


@pytest.mark.parametrize("dimension", [3, 16])
def test_a_radius_that_joins_a_million_rows(dimension):
    X = select_backend("cuda").arrays.asarray(sample("uniform", 1_000_000, dimension, dtype=np.float32))
    tree = minimum_spanning_tree(X, radius=100, backend="cuda")
    assert len(tree.edges) == len(X) - 1
    lightest = np.full(len(X), np.inf)
    np.minimum.at(lightest, to_host(tree.edges).ravel(), np.repeat(to_host(tree.weights), 2))
    assert_equal(nearest_neighbors(X, 1, backend="cuda")[0][:, 0], lightest)
    with pytest.raises(TooLargeError, match=r"1e\+12 pairs.* TB"):
        radius_neighbors(X, 100, backend="cuda")
