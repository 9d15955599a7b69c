"""Choosing among labellings, and keeping them."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from gpuclust.errors import InputError
from gpuclust.selection.choice import choose
from gpuclust.selection.levels import Labellings
from gpuclust.selection.partition import Partition
from gpuclust.selection.score import Scorer
from tests.ants.samples import blobs


def k_means(X, counts):
    return [KMeans(count, n_init=3, random_state=0).fit_predict(X) for count in counts]


def test_overlapping_groups_are_counted_and_their_rivals_ranked():
    X = blobs(1200, 40, 6, spread=9)[0]
    choice, places = choose(Scorer(X), k_means(X, (1, 2, 4, 6, 7, 12)))
    assert (choice.n_clusters, choice.ranked[0], places[6]) == (6, 6, 3)
    assert choice.counts.tolist() == [2, 4, 6, 7, 12]
    assert choice.counts[choice.scores.argmax()] == 6
    assert 7 not in choice.levels  # it is nearly the same grouping


def test_separate_groups_are_not_merged_in_pairs():
    X, truth = blobs(1200, 16, 12, spread=0.3)
    X += 40 * blobs(6, 16, 6)[0][truth // 2]
    choice, _ = choose(Scorer(X), [truth // 2, truth], penalties=np.array([0, 0.5]))
    assert (choice.n_clusters, choice.is_distinct) == (12, True)


def test_a_cloud_is_one_cluster_that_can_still_be_sliced():
    X = np.random.default_rng(0).standard_normal((1000, 6))
    sliver = (X[:, 0] > 2.2).astype(int)
    choice, _ = choose(Scorer(X), [sliver, *k_means(X, (2, 4, 9))])
    assert (choice.n_clusters, choice.is_distinct, choice.best_split) == (1, False, 4)
    assert choice.counts[choice.scores.argmax()] == 1


def test_a_sliver_says_less_than_slices():
    X, is_sliver = np.random.default_rng(0).standard_normal((1000, 20)), np.arange(1000) < 40
    X[is_sliver, 0] += 5
    assert choose(Scorer(X), [is_sliver.astype(int), *k_means(X, [5])])[0].best_split == 5


def test_groups_that_pass_for_a_cloud_stand_if_the_rows_are_few_or_the_evidence_is_strong():
    many = np.arange(1000) % 100
    faint = 6.5 * np.eye(100)[many] + np.random.default_rng(0).standard_normal((1000, 100))
    for X, truth in (blobs(60, 2, 3, spread=2.2), (faint, many)):
        scorer = Scorer(X)
        assert scorer.is_cloud
        assert choose(scorer, [truth])[0].n_clusters == truth.max() + 1


def test_a_skewed_cloud_has_no_distinct_groups():
    X = np.random.default_rng(0).lognormal(0, 0.5, (1500, 4))
    choice, _ = choose(Scorer(X), k_means(X, (2, 4, 9)))
    assert (choice.n_clusters > 1, choice.is_distinct) == (True, False)


def test_the_choice_is_the_one_that_the_best_agree_on():
    X, truth = blobs(900, 40, 6, spread=9)
    variants = [np.where(truth == a, (a + 1) % 6, truth) for a in range(6)]
    candidates = [np.unique(labels, return_inverse=True)[1] for labels in (*variants, truth)]
    scorer = Scorer(X)
    levelled = np.array([scorer.score(labels) for labels in candidates]) + np.r_[np.zeros(6), 0.01]
    assert choose(scorer, candidates, levelled)[0].n_clusters == 6


def test_adjusted_rand_is_the_adjusted_rand_index():
    random = np.random.default_rng(0)
    first = random.integers(60, size=200)
    for second in (first, first // 2, random.integers(9, size=200), np.arange(200), first * 0):
        assert Partition(first).adjusted_rand(Partition(second)) == pytest.approx(adjusted_rand_score(first, second))


def test_labellings_come_back_from_a_byte_a_row():
    fine = np.random.default_rng(0).integers(-1, 12, 5000)
    kept = Labellings.pack([fine, fine // 4])
    assert np.array_equal(kept.at(12), fine)
    assert np.array_equal(kept.at(3), fine // 4)
    assert kept.pieces.nbytes == 5000
    with pytest.raises(InputError, match="levels 3, 12"):
        kept.at(5)
