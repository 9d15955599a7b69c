import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuclust
from gpuclust import DBSCAN
from gpuclust.backends import is_on_device, select_backend, to_host
from tests.density.test_hdbscan import uneven


def assert_equals_scikit_learn(rows, weights=None, *, backend="cpu", memory_limit=None, **settings):
    ours = DBSCAN(backend=backend, memory_limit=memory_limit, **settings).fit(rows, sample_weight=weights)
    theirs = cluster.DBSCAN(**settings).fit(rows, sample_weight=weights)
    for name in ("labels_", "core_sample_indices_", "components_"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
    assert ours.n_clusters_ == theirs.labels_.max() + 1


@parametrize_with_checks([DBSCAN()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("eps", "min_samples"), [(1e-3, 1), (0.5, 1), (0.5, 5), (1, 20), (0.1, 30), (99, 5), (99, 999)]
)
def test_labels_equal_scikit_learns(backend, seed, eps, min_samples):
    assert_equals_scikit_learn(uneven(seed), eps=eps, min_samples=min_samples, backend=backend)


@pytest.mark.parametrize(("metric", "eps", "d"), [("cosine", 1e-3, 2), ("haversine", 0.06, 2), ("minkowski", 2, 24)])
def test_other_metrics_and_many_columns(backend, metric, eps, d):
    rows = uneven(0) / 8 if d == 2 else np.tile(uneven(0), d // 2)
    assert_equals_scikit_learn(rows, eps=eps, metric=metric, p=2, backend=backend)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("low", "high", "unit"), [(0, 4, 1), (0, 3, 1 / 8), (-2, 4, 1)])
def test_weights_whole_small_and_negative(backend, seed, low, high, unit):
    weights = np.random.default_rng(seed).integers(low, high, 240) * unit
    assert_equals_scikit_learn(uneven(seed), weights, eps=1, min_samples=3, backend=backend)


@pytest.mark.parametrize("few", [-1, 999])
def test_pairs_and_the_tree_give_the_same_labels(backend, monkeypatch, few):
    monkeypatch.setattr("gpuclust.density.close_pairs._FEW_NEIGHBORS", few)
    for weights in (None, np.random.default_rng(0).integers(-2, 9, 240) / 4):
        assert_equals_scikit_learn(uneven(0).round(1), weights, eps=0.55, backend=backend)


def test_streamed_rows_give_the_same_labels():
    rows = np.tile(uneven(0, 900), 30)
    for weights in (None, np.full(900, 0.25)):
        assert_equals_scikit_learn(rows, weights, eps=2, memory_limit="1MB")


def test_memory_stays_linear_when_eps_joins_all_pairs():
    rows = np.random.default_rng(0).random((30_000, 2))
    tracemalloc.start()
    labels = DBSCAN(2).fit_predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any() and peak < 2000 * len(rows)


def test_near_duplicates_and_rows_of_zeros(backend):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, 32))
    rows[[30, 40]], rows[1] = 3 * rows[5] + 0.01 * rng.normal(size=(2, 32)), 0
    labels = DBSCAN(0.01, min_samples=1, metric="cosine", backend=backend).fit_predict(rows)
    assert np.flatnonzero(labels == labels[5]).tolist() == [5, 30, 40] and labels[1] == -1 and labels.max() == 46
    assert DBSCAN(metric="cosine", backend=backend).fit(np.zeros((3, 2))).predict([[1, 1]]).tolist() == [-1]


def test_a_saved_model_predicts_from_the_nearest_core_row(tmp_path):
    gpuclust.save(DBSCAN(0.6).fit(uneven(0)), tmp_path / "model")
    model, new = gpuclust.load(tmp_path / "model"), uneven(0) + 0.3
    distances = cdist(new, model.components_)
    expected = np.where(distances.min(1) <= 0.6, model.labels_[model.core_sample_indices_][distances.argmin(1)], -1)
    assert np.array_equal(model.predict(new), expected) and {-1, 0, 1} <= set(expected)


def test_device_input_gives_device_output(cuda):
    rows, weights = map(select_backend(cuda).arrays.asarray, (uneven(0), np.full(240, 0.25)))
    model = DBSCAN(1, backend=cuda).fit(rows, sample_weight=weights)
    assert all(map(is_on_device, (model.labels_, model.components_, model.predict(rows))))
    assert np.array_equal(to_host(model.labels_), cluster.DBSCAN(1, min_samples=20).fit_predict(uneven(0)))
