"""Other counts without a new fit, and what the choice of level must withstand."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import gpuclust
from gpuclust import AntClustering
from gpuclust.errors import InputError
from tests.ants.samples import blobs, nested, same_groups

X, TOPICS, SUBTOPICS = nested(600)


@pytest.fixture(scope="module")
def model():
    return AntClustering().fit(X)


def test_levels_hold_topics_and_subtopics(model):
    assert model.n_clusters_ in model.levels_
    assert np.array_equal(model.labels_at(model.n_clusters_), model.labels_)
    assert adjusted_rand_score(TOPICS, model.labels_at(3)) > 0.95
    assert adjusted_rand_score(SUBTOPICS, model.labels_at(12)) > 0.85


@pytest.mark.parametrize("count", [1, 5, 90])
def test_labels_at_any_count_are_those_of_a_fit(model, count):
    labels = model.labels_at(count)
    assert np.array_equal(labels, AntClustering(count).fit_predict(X))
    assert np.array_equal(model.labels_at(count, X[:50] * 2), labels[:50])


@pytest.mark.parametrize("is_fitted", [True, False])
def test_a_model_moves_to_another_level_as_if_it_had_chosen_it(model, tmp_path, is_fitted):
    moved = deepcopy(model) if is_fitted else AntClustering()
    moved.move_to(5, "Five will do.", None if is_fitted else X)
    assert (moved.n_clusters, moved.n_clusters_, moved.count_reason_) == (None, 5, "Five will do.")
    gpuclust.save(moved, tmp_path / "model")
    loaded = gpuclust.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(X), model.labels_at(5))
    assert np.array_equal(loaded.labels_at(model.n_clusters_), model.labels_)


def test_a_saved_model_keeps_its_best_levels(model, tmp_path):
    gpuclust.save(model, tmp_path / "model")
    loaded = gpuclust.load(tmp_path / "model")
    for count in model.levels_:
        assert np.array_equal(loaded.labels_at(count), model.labels_at(count))
    with pytest.raises(InputError, match="fit again"):
        loaded.labels_at(333)


def test_a_released_model_says_to_refit():
    paths = sorted(Path(__file__).parents[1].glob("io/model_files/v1/ant*.gpuclust"))
    with pytest.raises(InputError, match="refit"):
        gpuclust.load(paths[0]).labels_at(2)


def test_a_grid_search_finds_the_count():
    search = GridSearchCV(AntClustering(), {"n_clusters": [1, 4, 9]}, cv=2, refit=False).fit(blobs(200, 16, 4)[0])
    assert search.best_params_ == {"n_clusters": 4}


def test_far_rows_get_no_cluster():
    rows = blobs(200, 4, 3)[0]
    assert AntClustering(metric="euclidean").fit(rows).predict([rows[0], 1000 * rows[0]]).tolist()[1:] == [-1]


def test_handwritten_digits_are_followed_in_any_order():
    rows, digits = load_digits(return_X_y=True)
    labels = AntClustering(metric="euclidean").fit_predict(rows)
    assert adjusted_rand_score(digits, labels) > 0.8
    assert same_groups(AntClustering(metric="euclidean").fit_predict(rows[::-1, ::-1])[::-1], labels)


def test_wide_memories_see_past_clumps():
    """Each topic is many tight clumps, as texts that share a rare word are."""
    random = np.random.default_rng(0)
    centres, topics = blobs(18, 40, 3, spread=6)
    rows = centres.repeat(70, axis=0) + 0.3 * random.standard_normal((1260, 40))
    assert same_groups(AntClustering(3).fit_predict(rows), topics.repeat(70))


def test_crossing_independent_flags_makes_few_clusters():
    random = np.random.default_rng(0)
    rows = np.c_[random.integers(2, size=(800, 8)), 0.3 * random.standard_normal((800, 3))]
    assert AntClustering(metric="euclidean").fit(rows).n_clusters_ <= 6


def test_a_few_near_copies_are_counted():
    rows, truth = blobs(15, 5, 3, spread=0.01)
    rows[3:9] = rows[[np.flatnonzero(truth == label)[0] for label in truth[3:9]]]
    assert same_groups(AntClustering().fit_predict(rows), truth)


def test_digits_that_look_alike_are_not_cut_through():
    rows, digits = load_digits(return_X_y=True)
    is_kept = np.isin(digits, [1, 3, 5, 8, 9])
    assert adjusted_rand_score(digits[is_kept], AntClustering(metric="euclidean").fit_predict(rows[is_kept])) > 0.7
