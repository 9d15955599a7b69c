"""The count and the fuzzifier that default settings choose. Seeding runs the same code on both backends."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from gpuclust import FuzzyCMeans
from gpuclust.backends import CPU
from gpuclust.fuzzy import fitting
from gpuclust.fuzzy.network import clone_and_mutate
from gpuclust.fuzzy.sample import SeedSample
from gpuclust.geometry.index import NeighborIndex
from tests.fuzzy.reference import blobs, same_partition


@pytest.mark.parametrize(("n", "d"), [(300, 1), (2000, 2), (1000, 10), (150, 100), (400, 300)])
def test_one_cloud_is_one_cluster(n, d):
    random = np.random.default_rng(n)
    gaussian = random.standard_normal((n, d))
    stretched = gaussian * np.geomspace(1, 0.03, d) @ np.linalg.qr(random.standard_normal((d, d)))[0]
    for rows in (gaussian, stretched, random.random((n, d)), np.round(30 * gaussian)):
        model = FuzzyCMeans().fit(rows)
        assert (model.n_clusters_, model.structure_) == (1, "none")


@pytest.mark.parametrize(("count", "rows_each", "d"), [(300, 10, 32), (300, 20, 2), (20, 30, 128), (8, 30, 500)])
def test_separated_blobs(count, rows_each, d):
    rows, labels, _ = blobs(count, rows_each, d, gap=14)
    assert same_partition(FuzzyCMeans().fit_predict(rows.astype(np.float32)), labels)


def test_overlapping_blobs():
    assert FuzzyCMeans().fit(blobs(15, 200, 2, gap=4)[0]).n_clusters_ == 15
    assert FuzzyCMeans().fit(blobs(2, 1000, 1, gap=3)[0]).n_clusters_ == 2


def test_visitors_with_weak_structure_get_segments():
    random = np.random.default_rng(0)
    popularity = 1 / np.arange(1, 41)
    visits = np.array(
        [random.multinomial(pages, popularity / popularity.sum()) for pages in random.geometric(0.5, 2000)]
    )
    model = FuzzyCMeans().fit(visits / np.linalg.norm(visits, axis=1)[:, None])
    assert 5 <= model.n_clusters_ <= 15
    assert model.candidate_counts_[model.count_scores_.argmax()] == model.n_clusters_
    assert pdist(model.cluster_centers_).min() > 0.3


@pytest.mark.parametrize(("rows_each", "few"), [(200, 8), (10_000, 8)])
@pytest.mark.parametrize("d", [2, 16])
@pytest.mark.parametrize("count", [None, 5])
def test_a_small_far_cluster(rows_each, few, d, count):
    rows, labels, centers = blobs(4, rows_each, d)
    far = centers.max() + 60 / d**0.5 + np.random.default_rng(1).standard_normal((few, d))
    found = FuzzyCMeans(count).fit_predict(np.vstack([rows, far]))
    assert same_partition(found, np.append(labels, [4] * few))


def test_a_missed_cluster_is_found_on_each_backend(fuzzy, monkeypatch):
    monkeypatch.setattr("gpuclust.fuzzy.seeding.SAMPLE_SIZE", 100)
    rows = np.repeat([[0.0, 0], [0, 1], [40, 40]], [800, 600, 6], axis=0).astype(np.float32)
    assert np.bincount(fuzzy().fit_predict(rows)).tolist() == [800, 600, 6]


def test_a_distant_cluster_does_not_hide_the_near_ones():
    rows, labels, _ = blobs(6, 100, 3)
    rows[labels == 0] += 1e5
    assert same_partition(FuzzyCMeans().fit_predict(rows), labels)


def test_one_large_cluster_and_ten_small():
    labels = np.repeat(np.arange(11), [3600] + [40] * 10)
    rows = blobs(11, 1, 2, gap=16)[2][labels] + np.random.default_rng(0).standard_normal((len(labels), 2))
    assert same_partition(FuzzyCMeans().fit_predict(rows), labels)


def test_an_outlier_in_many_dimensions_is_no_cluster():
    rows = np.random.default_rng(0).standard_normal((1000, 64))
    rows[3] += 4
    assert FuzzyCMeans().fit(rows).n_clusters_ == 1


@pytest.mark.parametrize("d", [3, 64])
def test_one_gaussian_is_one_cluster_under_cosine(d):
    rows = np.random.default_rng(0).standard_normal((1000, d))
    assert FuzzyCMeans(metric="cosine").fit(rows).n_clusters_ == 1


def test_equal_first_centres_are_pointed_out():
    rows = np.random.default_rng(0).standard_normal((50, 2))
    with pytest.warns(UserWarning, match="equal centres"):
        FuzzyCMeans(init=rows[[0, 0, 1]]).fit(rows)


def test_digits_do_not_collapse():
    X, digits = load_digits(return_X_y=True)
    model = FuzzyCMeans(10).fit(X)
    assert adjusted_rand_score(digits, model.labels_) >= 0.65
    assert pdist(model.cluster_centers_).min() > 10


def test_a_collapsing_m_is_warned_of_with_one_that_works():
    X = load_digits().data
    with pytest.warns(UserWarning, match="With m=2, centres collapsed") as caught:
        FuzzyCMeans(10, m=2).fit(X)
    with warnings.catch_warnings(action="error"):
        FuzzyCMeans(10, m=float(re.search(r"Use m=([\d.]+\d)", str(caught[0].message))[1])).fit(X)


def test_a_run_that_has_collapsed_stops_early_and_ends_as_one_at_the_lower_m(monkeypatch):
    X, runs, iterate = np.random.default_rng(0).standard_normal((20_000, 6)), [], fitting.iterate
    monkeypatch.setattr(fitting, "_trial", lambda start, *_: replace(start.model, m=3))  # as if the sample showed none
    monkeypatch.setattr(fitting, "iterate", lambda *given: runs.append(iterate(*given)) or runs[-1])
    model = FuzzyCMeans(8, tol=0, max_iter=30).fit(X)
    assert runs[0].model.m == 3 and runs[0].iterations < 15
    assert model.n_iter_ == 30
    given = FuzzyCMeans(8, m=model.m_, tol=0, max_iter=30).fit(X)
    np.testing.assert_array_equal(model.cluster_centers_, given.cluster_centers_)


def test_immune_seeds_save_iterations():
    rows = blobs(20, 100, 2, gap=5)[0]
    assert 2 * FuzzyCMeans(20).fit(rows).n_iter_ <= FuzzyCMeans(20, init="random").fit(rows).n_iter_


def test_one_cloud_and_a_far_group():
    rows = np.random.default_rng(0).standard_normal((20_000, 2))
    rows[:12] += 25
    assert np.bincount(FuzzyCMeans().fit_predict(rows)).tolist() == [19_988, 12]


@pytest.mark.parametrize(("segments", "pages_each"), [(3, 4), (5, 12)])
def test_visitors_are_segmented_by_section_not_by_page(segments, pages_each):
    random = np.random.default_rng(0)
    sections = random.integers(segments, size=1500)
    odds = 0.9 * np.repeat(np.eye(segments), pages_each, axis=1) / pages_each + 0.1 / (segments * pages_each)
    interest = np.log1p(random.gamma(random.multinomial(random.integers(3, 9, 1500), odds[sections])))
    model = FuzzyCMeans().fit(interest / np.linalg.norm(interest, axis=1)[:, None])
    assert model.n_clusters_ == segments
    assert adjusted_rand_score(sections, model.labels_) > 0.85


def test_three_sections_with_few_visitors():
    random = np.random.default_rng(0)
    sections = np.arange(45) % 3
    visits = random.multinomial(4, np.repeat(np.eye(3), 4, axis=1)[sections] / 4)
    assert same_partition(FuzzyCMeans().fit_predict(visits / np.linalg.norm(visits, axis=1)[:, None]), sections)


WILD = {
    "scattered": lambda rows, random: random.uniform(-1e3, 1e3, rows.shape),
    "nearer": lambda rows, random: random.uniform(-60, 60, rows.shape),
    "in one column": lambda rows, random: rows + [1, 0] * random.uniform(1e3, 1e4, (len(rows), 1)),
    "a placeholder": lambda rows, random: rows * [0, 1] + [999, 0],
    "of all sizes": lambda rows, random: rows * 10 ** random.uniform(1, 5, (len(rows), 1)),
}


@pytest.mark.parametrize("kind", WILD)
@pytest.mark.parametrize("wild", [2, 18, 54])
def test_wild_rows_take_no_centre(kind, wild):
    rows, labels, _ = blobs(3, 300, 2, gap=8)
    rows[:wild] = WILD[kind](rows[:wild], np.random.default_rng(1))
    assert adjusted_rand_score(labels[wild:], FuzzyCMeans(3).fit_predict(rows)[wild:]) > 0.97


@pytest.mark.parametrize("place", [50.0, 5000.0])
def test_a_row_that_most_share_makes_no_other_wild(place):
    rows, labels, _ = blobs(3, 50, 2)
    model = FuzzyCMeans(4).fit(np.vstack([rows, np.full((3000, 2), place)]))
    assert same_partition(model.labels_, np.append(labels, [3] * 3000))


def test_far_new_rows_get_no_cluster(fuzzy):
    rows = blobs(3, 50, 2)[0]
    model = fuzzy().fit(rows)
    new = np.vstack([rows[:1] + 2, 100 * rows.max(axis=0)])
    labels, strength = model.predict_with_membership(new)
    assert (labels.tolist(), strength[1]) == ([model.labels_[0], -1], 0)
    assert model.labels_at(2, new)[1] == -1


def test_the_sample_grows_for_many_small_clusters(monkeypatch):
    monkeypatch.setattr("gpuclust.fuzzy.seeding.SAMPLE_SIZE", 400)
    rows, labels, _ = blobs(100, 60, 8, gap=14)
    assert same_partition(FuzzyCMeans().fit_predict(rows), labels)


def uneven_groups():
    """30 groups of unequal size, each stretched its own way, so that no count makes a plateau."""
    random = np.random.default_rng(0)
    labels = random.choice(30, 1500, p=(odds := np.geomspace(1, 8, 30)) / odds.sum())
    centers = random.standard_normal((30, 40))
    rows = centers[labels] + random.standard_normal((30, 40))[labels] * random.normal(0, 0.5, (1500, 1))
    return rows + 0.5 * random.standard_normal(rows.shape), labels


def test_real_numbers_may_have_many_segments_without_a_plateau():
    model = FuzzyCMeans().fit(uneven_groups()[0])
    assert (model.structure_, model.n_clusters_ > 15) == ("weak", True)


def test_a_narrow_plateau_does_not_hide_better_clusters():
    rows, labels = uneven_groups()
    rows[:, 0] += 11 * (labels % 2)
    model = FuzzyCMeans().fit(rows)
    assert (model.sigma_path_[1] / model.sigma_path_[2]) ** 2 > 2 * 2.1  # the plateau at 2, and what chance leaves
    assert model.n_clusters_ > 15


def test_a_clear_plateau_is_not_scored(monkeypatch):
    monkeypatch.setattr("gpuclust.fuzzy.count.Scorer", None)
    assert FuzzyCMeans().fit(blobs(6, 50, 2)[0]).n_clusters_ == 6


def test_an_outlier_does_not_join_an_island_to_the_rest():
    random = np.random.default_rng(0)
    island = random.standard_normal((8, 2)) + np.array([12, 0])
    rows = np.vstack([random.standard_normal((3000, 2)), island, [[12, 14]]])
    assert np.bincount(FuzzyCMeans().fit_predict(rows)).tolist() == [3000, 9]


def test_cloning_is_a_lloyd_step():
    rows, mass = np.random.default_rng(0).random((300, 2)), np.ones(300)
    expected = KMeans(9, init=rows[:9], max_iter=1).fit(rows).labels_
    np.testing.assert_array_equal(clone_and_mutate(rows[:9], SeedSample(rows, rows, mass, mass, CPU)), expected)


def test_heavily_overlapping_blobs():
    assert FuzzyCMeans().fit(blobs(12, 300, 2, gap=3.3)[0]).n_clusters_ == 12


def test_repeated_rows_may_form_clusters():
    sites, labels, _ = blobs(3, 20, 2)
    assert same_partition(FuzzyCMeans().fit_predict(np.repeat(sites, 6, axis=0)), np.repeat(labels, 6))


def test_stretches_of_a_line_are_no_islands():
    assert FuzzyCMeans().fit(np.random.default_rng(0).random((600, 1))).n_clusters_ == 1


def test_the_tail_of_a_gaussian_column_is_no_island():
    assert FuzzyCMeans().fit(np.random.default_rng(0).normal(size=(3000, 1))).n_clusters_ == 1


def test_a_knot_inside_a_cloud_is_no_island():
    rows = np.random.default_rng(0).standard_normal((500, 3))
    rows[:8] = 0.5 + 1e-3 * rows[:8]
    assert FuzzyCMeans().fit(rows).n_clusters_ == 1


def test_an_island_may_have_a_stray_row_beside_it():
    random = np.random.default_rng(0)
    island = 0.1 * random.standard_normal((20, 2)) + [9, 0]
    rows = np.vstack([random.standard_normal((3000, 2)), island, [[9, 2]]])
    assert np.bincount(FuzzyCMeans().fit_predict(rows)).tolist() == [3000, 21]


def test_a_given_count_enlarges_the_sample_and_the_network(monkeypatch):
    monkeypatch.setattr("gpuclust.fuzzy.seeding.SAMPLE_SIZE", 200)
    rows, labels, _ = blobs(100, 30, 8, gap=14)
    assert same_partition(FuzzyCMeans(100).fit_predict(rows), labels)
    assert len(FuzzyCMeans(400, max_iter=1).fit(np.random.default_rng(0).random((1000, 4))).sigma_path_) > 700


def test_a_large_given_count_is_not_scored(monkeypatch):
    monkeypatch.setattr("gpuclust.fuzzy.count.Scorer", None)
    assert FuzzyCMeans(100, max_iter=1).fit(np.random.default_rng(0).random((300, 2))).n_clusters_ == 100


def test_seeding_searches_one_small_narrow_sample(monkeypatch):
    shapes = []
    monkeypatch.setattr("gpuclust.fuzzy.seeding.SAMPLE_SIZE", 300)
    monkeypatch.setattr(
        "gpuclust.fuzzy.density.NeighborIndex",
        lambda rows, *rest: shapes.append(rows.shape) or NeighborIndex(rows, *rest),
    )
    model = FuzzyCMeans().fit(blobs(3, 2000, 300)[0].astype(np.float32))
    assert (shapes, model.n_clusters_) == ([(300, 128)], 3)


def test_centres_settle_on_the_sample_first(monkeypatch):
    monkeypatch.setattr("gpuclust.fuzzy.seeding.SAMPLE_SIZE", 2000)
    rows = np.random.default_rng(0).random((5000, 2))
    assert FuzzyCMeans(7, tol=0.003).fit(rows).n_iter_ < FuzzyCMeans(7, m=2, tol=0.003).fit(rows).n_iter_


def test_poor_seeds_may_draw_together_without_lowering_m():
    rows, _, centers = blobs(2, 50, 2)
    assert FuzzyCMeans(init=centers + 5 * (centers - centers[::-1])).fit(rows).m_ == 2


def test_settled_levels_explain_more_than_wards():
    rows = np.random.default_rng(0).random((200, 5))
    by_ward = (linkage(rows, "ward")[-7:, 2] ** 2 / 2).sum() / (200 * rows.var(axis=0).sum())
    assert (FuzzyCMeans().fit(rows).sigma_path_[1:8] ** 2).sum() > 1.03 * by_ward


def test_a_few_repeated_rows_are_clusters_even_in_pairs():
    assert FuzzyCMeans().fit(np.repeat([[0.0], [1], [20], [21]], 20, axis=0)).n_clusters_ == 4


def test_a_lone_row_with_many_copies_is_not_wild():
    rows, labels, centers = blobs(3, 100, 8)
    found = FuzzyCMeans().fit_predict(np.vstack([rows, np.tile(centers.max(axis=0) + 8, (100, 1))]))
    assert same_partition(found, np.append(labels, [3] * 100))


def test_the_outliers_of_islands_are_no_clusters():
    labels = np.repeat(np.arange(11), [2000] + [40] * 10)
    rows = blobs(11, 1, 2, gap=30, seed=6)[2][labels] + np.random.default_rng(6).standard_normal((len(labels), 2))
    assert same_partition(FuzzyCMeans().fit_predict(rows), labels)


def test_m_stays_well_below_that_of_collapse():
    # Along 6 axes alike, the grand mean becomes stable at m = 1 / (1 - 2 / 6) = 1.5.
    assert FuzzyCMeans(12).fit(np.vstack([np.eye(6), -np.eye(6)])).m_ == 1.13
