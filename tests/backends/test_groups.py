"""Sums by label and Ward's partners, against brute force."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist

from gpuclust.backends import select_backend, to_host
from gpuclust.graph.agglomeration import WardLinkage, agglomerate


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums(backend, dtype):
    backend, random = select_backend(backend), np.random.default_rng(0)
    rows, weights, labels = random.random((200, 37)).astype(dtype), random.random(200), 2 * random.integers(9, size=200)
    found = backend.groups.sums(backend.arrays.asarray(rows), weights, labels)
    np.testing.assert_allclose(to_host(found), (labels == np.arange(17)[:, None]) * weights @ rows, rtol=1e-13)


@pytest.mark.parametrize("k", [1, 2, 300])
def test_partners_are_the_lowest_of_the_cheapest(backend, k):
    backend, random = select_backend(backend), np.random.default_rng(k)
    centers, mass = random.integers(-3, 4, (k, 3)).astype(float), random.choice([1.0, 4.0], k)
    queries = random.permutation(k)[:50]
    costs = (cdist(centers, centers, "sqeuclidean") / (1 / mass + 1 / mass[:, None]) + np.diag([np.inf] * k))[queries]
    partners, least = backend.groups.ward_partners(backend.arrays.asarray(centers), mass, queries)
    np.testing.assert_array_equal(partners, costs.argmin(axis=1))
    np.testing.assert_array_equal(least, costs.min(axis=1))


def test_wards_linkage_of_weighted_rows(backend):
    random = np.random.default_rng(0)
    rows, copies = random.standard_normal((60, 3)), random.integers(1, 5, 60)
    heights = linkage(np.repeat(rows, copies, axis=0), "ward")[-59:, 2]
    np.testing.assert_allclose(agglomerate(WardLinkage(rows, copies, select_backend(backend))).costs, heights**2 / 2)
