"""What default settings find."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from gpuclust.backends import select_backend
from gpuclust.mst.merging import PieceGraph
from tests.mst.samples import blobs, fit, same_partition


@pytest.mark.parametrize(("n", "d"), [(100, 2), (100, 8), (100, 300), (3000, 2), (1000, 8), (600, 300)])
@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_structureless_rows_are_one_cluster(kind, d, n):
    model = fit(getattr(np.random.default_rng(n + d), kind)(size=(n, d)), "cpu", radius="auto")
    assert model.n_clusters_ == 1 and "cloud" in model.count_reason_
    assert (model.labels_ == -1).mean() < 0.01
    assert (model.labels_at(model.choice_.best_split) > 0).any()


def test_few_rows_need_a_clearer_gap():
    assert {fit(np.random.default_rng(seed).random((100, 2)), "cpu").n_clusters_ for seed in range(6)} == {1}


def test_a_correlated_gaussian_is_one_cluster():
    rng = np.random.default_rng(0)
    assert fit(rng.normal(size=(1000, 5)) @ rng.normal(size=(5, 5)), "cpu").n_clusters_ == 1


@pytest.mark.parametrize("d", [2, 32])
def test_hundreds_of_blobs_are_all_found(backend, size, d):
    rows, truth, _ = blobs([size(25, emulated=8)] * size(400, emulated=70), d, apart=40)
    assert same_partition(fit(rows, backend).labels_, truth)


def test_many_blobs_smaller_than_a_neighbour_list():
    rows, truth = datasets.make_blobs(4200, 32, centers=700, random_state=0)
    assert same_partition(fit(rows, "cpu").labels_, truth)


def test_sparse_clusters_beside_dense_ones_are_not_noise():
    rows, truth, centres = blobs([2000, 2000, 100, 100, 100], apart=100)
    rows = centres[truth] + (rows - centres[truth]) * np.where(truth < 2, 1, 6)[:, None]
    model = fit(rows, "cpu", radius="auto")
    assert model.n_clusters_ == 5
    assert max((model.labels_[truth == label] == -1).mean() for label in range(5)) <= 0.1


def test_a_small_cluster_beside_a_large_one():
    rows, truth, _ = blobs([6000, 20], d=8, apart=15)
    assert same_partition(fit(rows, "cpu").labels_, truth)


@pytest.mark.parametrize("count", [None, 2])
def test_moons_and_rings(backend, count):
    for rows, truth in (
        datasets.make_moons(400, noise=0.05, random_state=0),
        datasets.make_circles(400, noise=0.03, factor=0.5, random_state=0),
    ):
        assert same_partition(fit(rows, backend, count).labels_, truth)


def test_spirals_whose_neighbour_lists_cross_the_gap():
    turns = np.sqrt(np.linspace(4, 100, 70))
    arms = [turns * np.exp(1j * (turns + start)) for start in np.arange(3) * 2 * np.pi / 3]
    rows = np.concatenate(arms).view(float).reshape(-1, 2)
    assert same_partition(fit(rows, "cpu").labels_, np.repeat(range(3), 70))


@pytest.mark.parametrize("count", [None, 5])
def test_overlapping_gaussians_in_30_dimensions(count):
    truth = np.repeat(range(5), 400)
    rows = np.random.default_rng(0).normal(size=(2000, 30)) + 3.8 * np.eye(30)[truth]
    assert adjusted_rand_score(fit(rows, "cpu", count).labels_, truth) > 0.9


def test_jitter_on_repeated_counts_changes_little(backend, size):
    rng = np.random.default_rng(0)
    truth = np.repeat(range(3), size(2000, emulated=200))
    rows = rng.poisson(0.05 + 12 * (np.arange(6) % 3 == truth[:, None])).astype(float)
    for jitter in (0, 1e-6):
        jittered = rows + jitter * rng.normal(size=rows.shape)
        jittered[1] = jittered[0] + 1e-5 * jitter  # one pair that is closer still
        assert adjusted_rand_score(fit(jittered, backend).labels_, truth) > 0.98


def test_a_spike_of_copies_beside_a_cloud_is_a_cluster(backend):
    rows = np.vstack([np.random.default_rng(0).normal(size=(300, 3)), np.full((200, 3), 2.5)])
    assert adjusted_rand_score(fit(rows, backend).labels_, np.arange(500) >= 300) > 0.95


def test_a_given_count_joins_the_nearest_blobs():
    rows, truth, _ = blobs([50] * 4, apart=20)
    rows[truth >= 2, 0] += 200
    assert same_partition(fit(rows, "cpu", 2).labels_, truth >= 2)


def test_a_grid_has_no_noise():
    assert not fit(np.indices((12, 12)).reshape(2, -1).T, "cpu", radius="auto").labels_.any()


@pytest.mark.parametrize(("d", "spread"), [(1, 1), (1, 5), (2, 1)])
@pytest.mark.parametrize("count", [1, 3])
def test_the_steps_of_a_rounded_scale_are_not_clusters(backend, count, d, spread):
    truth = np.repeat(range(count), 3000)
    rows = np.round(spread * (np.random.default_rng(0).normal(size=(len(truth), d)) + 8 * truth[:, None]))
    assert adjusted_rand_score(fit(rows, backend).labels_, truth) > 0.99


def test_evenly_spaced_sites_stay_apart():
    truth = np.repeat(range(8), np.arange(100, 500, 50))
    assert same_partition(fit(truth[:, None], "cpu").labels_, truth)


def test_a_misplaced_piece_is_traded_and_a_lone_one_stays(backend):
    # A chain of five pieces. Its weak links lie after the second and the fourth.
    graph = PieceGraph(np.full(5, 10), np.r_[:5, :4], np.r_[:5, 1:5], np.array([50] * 5 + [50, 5, 50, 9]))
    start = np.array([[0, 0, 0, 1, 2]], np.int32)
    assert select_backend(backend).links.refine(graph.adjacency, graph.assoc, start, 9).tolist() == [[0, 0, 1, 1, 2]]


def test_a_given_count_parts_gaussians_that_overlap_heavily():
    truth = np.repeat(range(2), 1000)
    clouds = [np.random.default_rng(seed).normal(size=(2000, 8)) + truth[:, None] for seed in range(4)]
    # The plane between the true means scores .71.
    assert np.mean([adjusted_rand_score(fit(rows, "cpu", 2).labels_, truth) for rows in clouds]) > 0.6


def test_hundreds_of_blobs_that_touch_need_no_valley():
    rows, truth, _ = blobs([60] * 400, apart=5)
    assert adjusted_rand_score(fit(rows, "cpu").labels_, truth) > 0.9


def test_a_heavy_tail_and_the_next_step_of_a_grid_are_no_outliers():
    rng = np.random.default_rng(0)
    # Every combination of three categories, and some rows that differ from them in two.
    codes = np.vstack([np.indices((7, 7, 7)).reshape(3, -1).T, np.column_stack([np.r_[7:27], np.r_[7:27], [0] * 20])])
    categories = np.hstack([np.eye(27)[column] for column in codes.T])
    for rows in (rng.standard_t(2, (1000, 10)) * rng.lognormal(0, 0.5, (1000, 1)), categories):
        assert (fit(rows, "cpu", 1, radius="auto").labels_ == -1).mean() < 0.01


def test_steps_that_floats_cannot_hold_exactly_are_still_one_scale():
    rows = np.round(np.random.default_rng(0).normal(5, 0.2, (2000, 1)), 1)
    assert fit(rows, "cpu").n_clusters_ == 1


def test_irises_need_the_cuts_and_tumours_the_joins():
    (irises, species), (tumours, is_benign) = (
        load(return_X_y=True) for load in (datasets.load_iris, datasets.load_breast_cancer)
    )
    assert adjusted_rand_score(fit(irises, "cpu", 3).labels_, species) > 0.85
    assert adjusted_rand_score(fit(scale(tumours), "cpu", 2).labels_, is_benign) > 0.7


def test_some_repeated_rows_in_a_cloud_are_no_clusters():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    assert fit(np.vstack([rows, rows[:30].repeat(6, axis=0)]), "cpu").n_clusters_ == 1


def test_the_score_is_offered_every_small_count():
    truth = np.repeat(range(5), 100)
    rows = np.random.default_rng(0).normal(size=(500, 50)) + 3.8 * np.eye(50)[truth]
    assert fit(rows, "cpu").n_clusters_ == 5


def test_a_cloud_in_many_dimensions_does_not_crumble():
    """Every step on the host grows with the number of pieces, which is the highest count that is scored."""
    X = np.random.default_rng(0).random((4000, 32))
    assert fit(X, "cpu").candidate_counts_.max() < 80
