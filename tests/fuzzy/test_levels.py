"""Other counts than the one taken, their scores, and how steady the choice is."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import gpuclust
from gpuclust import FuzzyCMeans
from gpuclust.errors import InputError
from tests.fuzzy.reference import blobs, same_partition


def nested_blobs(d=2):
    """Three groups of four blobs: (rows, blob, group)."""
    rows, labels, _ = blobs(4, 150, d)
    groups = np.arange(len(rows)) % 3
    return rows + 100 * d**0.5 * np.eye(3, d)[groups], 4 * groups + labels, groups


def test_both_depths_are_levels(fuzzy):
    X, fine, coarse = nested_blobs()
    model = fuzzy().fit(X)
    assert model.n_clusters_ == 12
    assert {3, 12} <= set(model.levels_)
    assert model.choice_.is_distinct
    np.testing.assert_array_equal(model.labels_at(12, X), model.labels_)
    assert same_partition(model.labels_at(3, X), coarse)
    assert same_partition(fuzzy(3).fit(X).labels_at(12, X), fine)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_saved_model_labels_new_rows_at_any_count(tmp_path, convert):
    X, _, coarse = nested_blobs(300)
    model = FuzzyCMeans().fit(convert(X))
    gpuclust.save(model, tmp_path / "model")
    loaded = gpuclust.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.levels_, model.levels_)
    assert same_partition(loaded.labels_at(3, X), coarse)
    for count in (1, 7, 15):
        labels = model.labels_at(count, X)
        assert len(set(labels)) == count
        np.testing.assert_array_equal(loaded.labels_at(count, X[:5]), labels[:5])


@pytest.mark.parametrize("n", [15, 1000])
def test_one_cloud_can_still_be_sliced(n):
    X = np.random.default_rng(0).standard_normal((n, 4))
    model = FuzzyCMeans().fit(X)
    assert (model.n_clusters_, model.choice_.is_distinct) == (1, False)
    assert len(set(model.labels_at(model.choice_.best_split, X))) == model.choice_.best_split > 1


def test_an_island_stays_at_other_counts():
    X = np.vstack([blobs(4, 200, 2)[0], 200 + np.random.default_rng(0).standard_normal((12, 2))])
    labels = FuzzyCMeans().fit(X).labels_at(3, X)
    assert np.flatnonzero(labels == 2).tolist() == list(range(800, 812))


def test_labels_at_asks_for_rows():
    with pytest.raises(InputError, match="keeps no rows"):
        FuzzyCMeans().fit(blobs(2, 20, 2)[0]).labels_at(2)


def test_a_grid_search_finds_the_count():
    search = GridSearchCV(FuzzyCMeans(), {"n_clusters": [2, 5, 12]}, cv=2).fit(blobs(5, 80, 8)[0])
    assert search.best_params_ == {"n_clusters": 5}


def test_digits_get_about_ten_clusters_in_any_order():
    X, digits = load_digits(return_X_y=True)
    labels, random = FuzzyCMeans().fit_predict(X), np.random.default_rng(0)
    assert adjusted_rand_score(digits, labels) > 0.6
    order = random.permutation(len(X))
    assert same_partition(FuzzyCMeans().fit_predict(X[order][:, random.permutation(64)]), labels[order])
    kept = order[: int(0.95 * len(X))]
    assert adjusted_rand_score(FuzzyCMeans().fit_predict(X[kept]), labels[kept]) > 0.8
