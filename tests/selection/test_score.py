"""The score, against its formula worked with plain distances."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from gpuclust.selection.score import SAMPLE_SIZE, Scorer, chance_precision
from tests.ants.samples import blobs


@pytest.mark.parametrize("seed", range(3))
def test_a_grade_follows_its_definition(seed):
    X, labels = blobs(200, 4, 5, spread=5, seed=seed)
    labels[:9] = -1
    is_mate = (labels[cdist(X, X).argsort(axis=1)[:, 1:]] == labels[:, None]) & (labels >= 0)[:, None]
    mates = is_mate.sum(axis=1)
    precision = np.mean([row[: max(own // 2, 5)].mean() for row, own in zip(is_mate, mates, strict=True)])
    shares = np.bincount(labels[9:]) / 191
    entropy = -shares @ np.log(shares)
    chance = mates.mean() / 199 + chance_precision(np.linalg.eigvalsh(np.cov(X.T))[::-1], entropy, 200)
    assert Scorer(X).score(labels) == pytest.approx(precision - chance - 0.07 * entropy, abs=1e-3)


@pytest.mark.parametrize("d", [2, 5, 20, 100])
def test_slices_of_a_gaussian_do_about_as_chance_says(d):
    X = np.random.default_rng(d).standard_normal((1500, d)) / np.arange(1, d + 1) ** 0.5
    scorer = Scorer(X)
    for count in (3, 12):
        assert abs(scorer.grade(KMeans(count, n_init=1, random_state=0).fit_predict(X)).excess) < 0.15


def test_the_order_of_rows_and_columns_does_not_matter():
    X, labels = blobs(SAMPLE_SIZE + 500, 6, 4, spread=6)
    order = np.random.default_rng(0).permutation(len(X))
    assert Scorer(X[order, ::-1]).score(labels[order]) == Scorer(X).score(labels)


def test_weights_are_copies_and_sparse_rows_are_rows():
    X, labels = blobs(150, 6, 3, spread=6)
    copies = np.arange(150) % 3 + 1
    expected = Scorer(X.repeat(copies, axis=0)).score(labels.repeat(copies))
    assert Scorer(X, weights=copies).score(labels) == pytest.approx(expected, abs=1e-3)
    assert Scorer(sparse.csr_array(X)).score(labels) == Scorer(X).score(labels)


def test_a_thousand_groups_are_separate_though_the_sample_holds_few_of_each():
    X, labels = blobs(12_000, 32, 1000)
    assert Scorer(X).grade(labels).separation > 0.99


def test_a_sliver_is_not_separate_merely_for_being_small():
    X = np.random.default_rng(0).standard_normal((1000, 2))
    is_sliver = (X[:, 0] > 2.3).astype(int)
    assert Scorer(X).grade(is_sliver).separation < 0.9
    assert Scorer(X + 50 * is_sliver[:, None]).grade(is_sliver).separation == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("d", [2, 7, 300])
def test_gaussian_and_uniform_rows_are_clouds_and_groups_are_not(d, metric):
    random = np.random.default_rng(d)
    assert Scorer(random.standard_normal((800, d)), metric).is_cloud
    assert Scorer(random.random((800, d)), metric).is_cloud
    assert not Scorer(blobs(800, d, 2)[0], metric).is_cloud


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_rows_are_tested_on_their_leading_axes(metric):
    random = np.random.default_rng(0)
    X, sides = random.standard_normal((1000, 400)), np.outer(np.arange(1000) % 2 - 0.5, random.choice([-1, 1], 400))
    assert Scorer(X, metric).is_cloud and Scorer(random.random(X.shape), metric).is_cloud
    assert not Scorer(X + 0.18 * sides, metric).is_cloud  # 3.6 deviations apart, which no column shows


def test_wide_rows_that_differ_only_in_rounding_can_be_tested():
    random = np.random.default_rng(0)
    assert Scorer(np.outer(5 + random.standard_normal(300), random.random(300)), "cosine").is_cloud


@pytest.mark.filterwarnings("error")
def test_a_minute_column_does_not_overflow():
    X = 5 + np.random.default_rng(0).standard_normal((150, 4))
    assert not Scorer(np.r_[X, X * [9, 1, 1, 1]] * [1, 1, 1, 1e-200], "cosine").is_cloud


def test_symmetric_patterns_are_no_cloud():
    random = np.random.default_rng(0)
    X = random.random((4000, 2))
    assert not Scorer(X[(X * 6).astype(int).sum(axis=1) % 2 == 0]).is_cloud  # a chessboard
    X = random.standard_normal((1500, 2))
    assert not Scorer(X[np.cos(8 * np.arctan2(*X.T)) > 0]).is_cloud  # spokes


@pytest.mark.parametrize(
    ("n", "d", "count", "gap"), [(60, 4, 2, 3.5), (100, 10, 4, 3.5), (300, 10, 2, 2.5), (1000, 60, 6, 2.12)]
)
def test_groups_that_only_one_axis_or_the_skewness_shows_are_no_cloud(n, d, count, gap):
    X = gap * np.eye(count, d)[np.arange(n) % count] + np.random.default_rng(0).standard_normal((n, d))
    assert not Scorer(X).is_cloud


def test_unit_rows_and_a_column_of_totals_leave_a_cloud_but_a_shell_is_none():
    X = np.random.default_rng(0).standard_normal((300, 8))
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert Scorer(unit, "cosine").is_cloud
    assert Scorer(np.c_[X, X.sum(axis=1)]).is_cloud
    assert not Scorer(2 * unit).is_cloud


def test_rounding_makes_no_gaps():
    X = np.random.default_rng(0).integers(1, 6, (2000, 2)).astype(float)
    assert Scorer(X).grade(np.unique(X, axis=0, return_inverse=True)[1]).separation < 0.9


def test_copies_are_no_evidence_against_a_cloud():
    rows = np.random.default_rng(0).normal(size=(700, 8))
    assert Scorer(np.repeat(rows, 5, axis=0)).is_cloud
    assert not Scorer(np.repeat(rows[:10], 350, axis=0)).is_cloud
