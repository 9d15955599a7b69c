"""Where cuML is installed, its results agree with ours on problems that have one right answer."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import gpuclust
from bench import datasets

pytestmark = pytest.mark.gpu

ROWS = datasets.blobs(5000, 16, 8)[0]


@pytest.fixture
def cuml():
    return pytest.importorskip("cuml")


def test_nearest_neighbours(cuml):
    theirs = cuml.neighbors.NearestNeighbors(n_neighbors=11).fit(ROWS).kneighbors(ROWS)[0]
    ours = gpuclust.nearest_neighbors(ROWS, 10, backend="cuda")[0]
    np.testing.assert_allclose(ours, theirs[:, 1:], rtol=1e-3)  # cuML expands the square in float32


def test_a_radius_graph_has_the_components_that_dbscan_finds(cuml):
    theirs = cuml.cluster.DBSCAN(eps=7, min_samples=1).fit_predict(ROWS)
    count, ours = connected_components(gpuclust.radius_neighbors(ROWS, 7, backend="cuda"))
    assert count >= 8
    assert adjusted_rand_score(ours, theirs) == 1


def test_cutting_by_length_is_single_linkage(cuml):
    theirs = cuml.cluster.AgglomerativeClustering(n_clusters=8).fit_predict(ROWS)
    ours = gpuclust.MSTClustering(8, radius=None, cut="length", backend="cuda").fit_predict(ROWS)
    assert adjusted_rand_score(ours, theirs) == 1


def test_the_count_found_is_that_of_hdbscan(cuml):
    theirs = cuml.cluster.HDBSCAN(min_cluster_size=25).fit_predict(ROWS)
    assert adjusted_rand_score(gpuclust.MSTClustering(backend="cuda").fit_predict(ROWS), theirs) > 0.99


def test_nearly_hard_fuzzy_centres_are_a_fixed_point_of_k_means(cuml):
    ours = gpuclust.FuzzyCMeans(8, m=1.05, backend="cuda").fit(ROWS).cluster_centers_.astype(np.float32)
    theirs = cuml.cluster.KMeans(n_clusters=8, init=ours, n_init=1).fit(ROWS).cluster_centers_
    assert cdist(ours, theirs).min(axis=1).max() < 1e-2
