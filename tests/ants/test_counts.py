"""The count follows the data, or what the user asks for. The backends give the same bits, so these run on the CPU."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from gpuclust import AntClustering
from tests.ants.samples import blobs, nested, same_groups


def map_purity(positions, truth):
    return (truth[NearestNeighbors(n_neighbors=10).fit(positions).kneighbors()[1]] == truth[:, None]).mean()


@pytest.mark.parametrize(
    ("n", "d", "count", "spread", "metric"),
    [
        (100, 2, 2, 0.3, "euclidean"),
        (800, 64, 2, 7, "cosine"),
        (400, 64, 4, 5, "cosine"),
        (600, 16, 30, 1, "cosine"),
        (1500, 8, 30, 0.4, "euclidean"),
        (3000, 128, 30, 9, "cosine"),  # far closer to each other than wide
    ],
)
def test_blobs_are_counted(n, d, count, spread, metric):
    X, truth = blobs(n, d, count, spread)
    model = AntClustering(metric=metric).fit(X)
    assert model.n_clusters_ == count
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert model.candidate_counts_[model.count_scores_.argmax()] == count
    assert (np.diff(model.candidate_counts_) > 0).all()
    assert str(count) in model.count_reason_


@pytest.mark.parametrize("count", [None, 5])
def test_small_far_groups_beside_a_large_one_are_kept(count):
    X, truth = make_blobs([3000, 500, 100, 50, 30], 16, random_state=1)
    assert same_groups(AntClustering(count).fit_predict(X), truth)


def test_a_tight_group_inside_a_cluster_stays_in_it():
    X, truth = blobs(1000, 64, 2, spread=7)
    story = np.flatnonzero(truth == 0)[:15]
    X[story] = X[story[0]] + 0.1 * (X[story] - X[story[0]])
    assert same_groups(AntClustering().fit_predict(X), truth)


@pytest.mark.parametrize(
    ("n", "d", "metric"), [(600, 300, "euclidean"), (200, 10, "euclidean"), (1000, 2, "euclidean"), (500, 2, "cosine")]
)
def test_structureless_rows_give_one_cluster(n, d, metric):
    random = np.random.default_rng(0)
    for X in (random.standard_normal((n, d)), random.random((n, d))):
        assert AntClustering(metric=metric).fit(X).n_clusters_ == 1


def test_hundreds_of_small_blobs_are_counted_or_merged_whole():
    X, truth = blobs(2400, 32, 400)
    model = AntClustering().fit(X)
    assert same_groups(model.labels_, truth)
    assert model.candidate_counts_[model.count_scores_.argmax()] == 400
    fewer = AntClustering(350).fit_predict(X)
    assert len(set(fewer)) == 350
    assert len(set(zip(truth, fewer, strict=True))) == 400


def test_short_texts_gather_by_topic_and_not_by_word():
    """A row sums three of 50 words: one of its topic's ten, and two that are mostly from any topic."""
    random = np.random.default_rng(0)
    topics = random.permutation(1000) % 5
    words = 0.25 * random.standard_normal((5, 1, 64)) + random.standard_normal((5, 10, 64))
    is_stray = (random.random((1000, 3)) < 0.9) & (np.arange(3) > 0)
    used = words[
        np.where(is_stray, random.integers(5, size=(1000, 3)), topics[:, None]), random.integers(10, size=(1000, 3))
    ]
    X = used.transpose(0, 2, 1) @ 0.8 ** np.arange(3) + 0.4 * random.standard_normal((1000, 64))
    assert 5 <= AntClustering().fit(X).n_clusters_ <= 20


def test_many_faint_blobs_are_not_taken_for_clumps():
    X, truth = blobs(2000, 64, 60, spread=11)
    assert adjusted_rand_score(truth, AntClustering().fit_predict(X)) > 0.4


def test_one_far_group_does_not_hide_the_near_ones():
    """The split of the far group from the rest leaks least, but its heaps are unequal."""
    random = np.random.default_rng(1)
    truth, centres = random.permutation(600) % 4, random.standard_normal((4, 32))
    centres[1:] *= 0.45
    X = centres[truth] + random.standard_normal((600, 32))
    assert AntClustering(metric="euclidean").fit(X).n_clusters_ == 4


@pytest.mark.parametrize(("n", "d", "count", "spread", "seed"), [(2000, 2, 10, 0.15, 1), (3000, 1, 4, 0.1, 0)])
def test_chance_gaps_in_few_dimensions_make_no_clusters(n, d, count, spread, seed):
    X, truth = blobs(n, d, count, spread, seed)
    assert same_groups(AntClustering(metric="euclidean").fit_predict(X), truth)


def test_rows_saved_many_times_over_keep_their_clusters():
    X, truth = blobs(200, 16, 5)
    copies = np.random.default_rng(0).permutation(2000) % 200
    assert same_groups(AntClustering().fit_predict(X[copies]), truth[copies])


def test_many_wild_rows_leave_the_others_their_clusters():
    X, truth = blobs(600, 16, 5)
    X[:30] *= 1e7
    assert same_groups(AntClustering(metric="euclidean").fit_predict(X)[30:], truth[30:])


def test_granularity_moves_between_topics_and_subtopics():
    X, topics, subtopics = nested()
    coarse, fine, finest = (AntClustering(granularity=share).fit(X) for share in (0.15, 0.03, 0.001))
    assert adjusted_rand_score(topics, coarse.labels_) > 0.95
    assert adjusted_rand_score(subtopics, fine.labels_) > 0.9
    assert finest.n_clusters_ > 2 * fine.n_clusters_
    assert fine.granularity_ == 0.03


def test_the_chosen_granularity_gives_the_same_clusters_again():
    X = nested()[0]
    chosen = AntClustering().fit(X)
    assert np.array_equal(AntClustering(granularity=chosen.granularity_).fit_predict(X), chosen.labels_)


@pytest.mark.parametrize("count", [3, 12, 200, 300])
def test_any_count_can_be_asked_for(count):
    X, topics, subtopics = nested(300)
    model = AntClustering(count).fit(X)
    assert model.n_clusters_ == count
    assert set(model.labels_) == set(range(count))
    if count in (3, 12):
        assert adjusted_rand_score(topics if count == 3 else subtopics, model.labels_) > 0.85


def test_a_count_can_be_asked_of_noise():
    labels = AntClustering(5).fit_predict(np.random.default_rng(0).standard_normal((600, 64)))
    assert set(labels) == set(range(5))


@pytest.mark.parametrize(("count", "spread"), [(6, 8), (30, 1)])
def test_each_cluster_lies_in_one_piece_on_the_map(count, spread):
    X, truth = blobs(1500, 64, count, spread)
    positions = AntClustering().fit(X).positions_
    assert map_purity(positions, truth) > 0.9
    assert 0 <= positions.min() < positions.max() < 64
    for cluster in range(count):
        assert 0.5 < positions[truth == cluster].std(axis=0).max() < 8


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_classic_rule_heaps_similar_rows(metric):
    X, truth = blobs(300, 64, 3)
    model = AntClustering(rule="classic", metric=metric, random_state=2).fit(X)
    assert map_purity(model.positions_, truth) > 0.9
    assert adjusted_rand_score(truth, model.labels_) > 0.6  # heaps that happen to touch are collected as one
    assert same_groups(model.predict(X), model.labels_)


@pytest.mark.parametrize(("metric", "alpha"), [("cosine", 6.0), ("euclidean", 20.0)])
def test_the_classic_rule_takes_alpha_in_the_papers_units_and_a_count(metric, alpha):
    X, truth = blobs(300, 16, 3)
    model = AntClustering(3, rule="classic", metric=metric, alpha=alpha, n_ants=100, n_rounds=900, random_state=2).fit(
        X
    )
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(truth, model.labels_) > 0.8
