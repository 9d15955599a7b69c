"""The estimator's contract, against the textbook and scikit-fuzzy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import entr
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import FuzzyCMeans
from gpuclust.backends import is_on_device, select_backend, to_host
from gpuclust.errors import InputError, TooLargeError
from tests.fuzzy import reference
from tests.fuzzy.reference import blobs, same_partition


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    check_estimator(FuzzyCMeans())


def test_in_a_pipeline():
    X, labels, _ = blobs(3, 30, 2)
    assert same_partition(make_pipeline(StandardScaler(), FuzzyCMeans()).fit_predict(X), labels)


def in_order(centers):
    return centers[np.argsort(centers[:, 0])]


def random_start(X, k, m):
    """(memberships, the centres that they give)"""
    u = np.random.default_rng(0).dirichlet(np.ones(k), len(X)).T
    return u, u**m @ X / (u**m).sum(axis=1)[:, None]


@pytest.mark.parametrize("m", [1.3, 2.0, 3.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_centres_follow_the_textbook(fuzzy, m, dtype):
    X = blobs(4, 40, 3, gap=4)[0]
    centers = start = random_start(X, 4, m)[1]
    for _ in range(15):
        centers = reference.step(X, centers, m)
    model = fuzzy(m=m, init=start, max_iter=15, tol=0).fit(X.astype(dtype))
    assert (model.n_iter_, model.converged_, model.cluster_centers_.dtype) == (15, False, dtype)
    np.testing.assert_allclose(in_order(model.cluster_centers_), in_order(centers), atol=1e-4 * X.std(), rtol=0)


@pytest.mark.parametrize("m", [1.3, 2.0])
def test_centres_equal_scikit_fuzzys(fuzzy, m):
    import skfuzzy

    X = blobs(4, 40, 5, gap=5)[0]
    u, start = random_start(X, 4, m)
    expected, *_, coefficient = skfuzzy.cmeans(X.T, 4, m, error=1e-9, maxiter=1000, init=u)
    model = fuzzy(m=m, init=start, tol=1e-7).fit(X)
    np.testing.assert_allclose(in_order(model.cluster_centers_), in_order(expected), atol=1e-4 * X.std(), rtol=0)
    assert model.partition_coefficient_ == pytest.approx(coefficient, abs=1e-5)


def test_fitted_attributes(fuzzy, backend):
    X = 1e-9 * blobs(3, 50, 2, gap=6)[0] + 1e-5
    weights = np.random.default_rng(0).uniform(1, 9, len(X))
    model = fuzzy(3, m=1.7).fit(X, sample_weight=weights)
    centers = model.cluster_centers_
    u, squared = reference.memberships(X, centers, 1.7), reference.squared_distances(X, centers)
    objective = weights @ (u**1.7 * squared).sum(axis=1)
    gap = np.sort(reference.squared_distances(centers, centers))[:, 1].min()
    assert (model.backend_, model.m_, model.n_clusters_, model.converged_) == (backend, 1.7, 3, True)
    assert model.objective_ == pytest.approx(objective, rel=1e-8, abs=0)
    assert model.partition_coefficient_ == pytest.approx(np.average((u**2).sum(axis=1), weights=weights))
    assert model.partition_entropy_ == pytest.approx(np.average(entr(u).sum(axis=1), weights=weights))
    assert model.xie_beni_ == pytest.approx(objective / weights.sum() / gap)
    assert (np.diff(np.bincount(model.labels_, weights)) <= 0).all()
    np.testing.assert_allclose(model.memberships(X), u, atol=1e-9)
    np.testing.assert_allclose(reference.step(X, centers, 1.7, weights), centers, atol=1e-12, rtol=0)
    labels, top = model.predict_with_membership(X)
    np.testing.assert_array_equal(labels, model.labels_)
    np.testing.assert_array_equal(labels, u.argmax(axis=1))
    np.testing.assert_allclose(top, u.max(axis=1))


def test_a_weight_of_three_is_three_copies(fuzzy):
    X = blobs(4, 30, 2, gap=7)[0]
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted, repeated = fuzzy().fit(X, sample_weight=weights), fuzzy().fit(np.repeat(X, weights, axis=0)[::-1])
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-9)
    np.testing.assert_allclose(weighted.sigma_path_, repeated.sigma_path_)


@pytest.mark.parametrize("scale", [1e-9, 0.37, 1e12 / 7])
def test_the_scale_of_fractional_weights_does_not_matter(scale):
    X, labels, _ = blobs(4, 2000, 2)
    weights = scale * np.random.default_rng(0).random(len(X)) * (labels > 0)
    model = FuzzyCMeans().fit(X, sample_weight=weights)
    assert model.n_clusters_ == 3
    assert same_partition(model.labels_[labels > 0], labels[labels > 0])


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_other_starts(fuzzy, init):
    X, labels, _ = blobs(3, 30, 2)
    for count in (3, None):
        assert same_partition(fuzzy(count, init=init).fit_predict(X), labels)


def test_sigma_picks_a_level_of_the_path():
    X = blobs(6, 50, 2)[0]
    path = FuzzyCMeans().fit(X).sigma_path_
    assert path[0] == 1
    assert (np.diff(path) <= 0).all()
    np.testing.assert_array_equal(FuzzyCMeans(4).fit(X).sigma_path_, path)
    for sigma in (0.99, 0.4, path[5], 0.03):
        assert FuzzyCMeans(sigma=sigma).fit(X).n_clusters_ == (path >= sigma).sum()


def test_sigma_is_the_root_of_a_share_of_variance():
    # Merging the sites 0 and 1 adds 5 to the squared error; all three have 20 * 20.33 about their mean.
    X = np.repeat([[0.0], [1.0], [10.0]], 10, axis=0)
    total = 30 * X.var()
    np.testing.assert_allclose(FuzzyCMeans().fit(X).sigma_path_ ** 2, [1, 1 - 5 / total, 5 / total])


def test_the_count_is_explained():
    model = FuzzyCMeans().fit(blobs(6, 50, 2)[0])
    assert model.candidate_counts_[model.count_scores_.argmax()] == 6
    assert model.structure_ == "clear"
    assert "6" in model.count_reason_


@pytest.mark.parametrize("columns", [6, 260])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_input_gives_the_dense_result(fuzzy, columns, metric):
    X, labels, _ = blobs(3, 15, columns, gap=20)
    X[abs(X) < 1] = 0
    dense, compressed = fuzzy(metric=metric).fit(X), fuzzy(metric=metric).fit(sparse.coo_matrix(X))
    assert same_partition(compressed.labels_, labels)
    np.testing.assert_allclose(in_order(compressed.cluster_centers_), in_order(dense.cluster_centers_), atol=1e-6)
    np.testing.assert_array_equal(dense.predict(sparse.csr_array(X)), dense.labels_)


def test_device_input_gives_device_output(cuda):
    X, labels, _ = blobs(3, 40, 4)
    on_device = select_backend(cuda).arrays.asarray(X)
    model = FuzzyCMeans(backend=cuda).fit(on_device, sample_weight=on_device[:, 0] ** 0)
    outputs = model.labels_, model.cluster_centers_, model.predict(on_device), model.memberships(on_device)
    assert all(map(is_on_device, outputs))
    assert same_partition(to_host(model.labels_), labels)
    np.testing.assert_array_equal(model.set_params(backend="cpu").predict(X), to_host(model.labels_))
    np.testing.assert_array_equal(to_host(on_device), X)


def test_backends_agree_within_tol(cuda, size):
    X = blobs(4, size(10_000, emulated=100), 3, gap=6)[0].astype(np.float32)
    here, there = (FuzzyCMeans(backend=name).fit(X).cluster_centers_ for name in ("cpu", cuda))
    np.testing.assert_allclose(in_order(here), in_order(there), atol=1e-4 * np.sqrt(X.var(axis=0).sum()), rtol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"m": 1}, "above 1"),
        ({"m": "automatic"}, "auto"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_clusters": 2, "sigma": 0.2}, "cannot go with"),
        ({"sigma": 0}, "sigma"),
        ({"init": "kmeans"}, "k-means"),
        ({"init": None}, "init"),
        ({"init": [[0, 0, 0]]}, "2 columns"),
        ({"init": [[0, 1e200]]}, "too far"),
        ({"init": [[0, 0]], "n_clusters": 2}, "1 centres"),
        ({"metric": "manhattan"}, "metric"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        FuzzyCMeans(**settings).fit(blobs(2, 10, 2)[0])


@pytest.mark.parametrize("weights", [[1, 2], [1, -1, 1], [1, np.nan, 1], [0, 0, 0], ["a", "b", "c"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="sample_weight"):
        FuzzyCMeans().fit(np.eye(3), sample_weight=weights)


def test_memberships_that_cannot_fit_are_refused():
    model = FuzzyCMeans(20).fit(blobs(20, 10, 2)[0]).set_params(memory_limit="1MB")
    with pytest.raises(TooLargeError, match="16 MB"):
        model.memberships(np.zeros((100_000, 2)))
