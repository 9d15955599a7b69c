"""Which count is taken, what is said of it, and the other counts on offer."""

from functools import partial

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust import MSTClustering
from gpuclust.backends import CPU, is_on_device, select_backend, to_host
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.core.rows import RowSource
from gpuclust.errors import InputError
from gpuclust.mst.ordering import columns_in_order, order_by_value, sample_in_order
from gpuclust.mst.valleys import valley_evidence
from tests.mst.samples import blobs, fit, same_partition

NESTED, TRUTH, CENTRES = blobs([50, 45, 40, 35], apart=15)
NESTED[TRUTH >= 2, 0] += 200
DIGITS, DIGIT = datasets.load_digits(return_X_y=True)


@pytest.mark.parametrize("cut", ["graph", "local"])
def test_any_level_equals_a_fit_with_that_count(backend, cut):
    model = fit(NESTED, backend, radius="auto", cut=cut)
    assert model.n_clusters_ == 4 and 4 in model.levels_ and model.choice_.is_distinct
    for count in (1, 2, 4, 7):
        assert np.array_equal(model.labels_at(count), fit(NESTED, backend, count, radius="auto", cut=cut).labels_)
    assert model.labels_at(2, [[0, 7], [215, 7]]).tolist() == [0, 1]
    assert model.score(NESTED) > fit(NESTED, "cpu", 12).score(NESTED)
    with pytest.warns(UserWarning, match="no further cut"):
        model.labels_at(100)


def test_levels_of_device_rows_stay_on_the_device(cuda):
    model = fit(select_backend(cuda).arrays.asarray(NESTED), cuda)
    assert all(is_on_device(model.labels_at(count)) for count in (2, 4, 7))
    assert same_partition(to_host(model.labels_at(2)), TRUTH >= 2)


def test_the_score_counts_digits_and_a_saved_model_keeps_its_levels(tmp_path):
    rows = np.vstack([DIGITS, np.zeros(64)])
    model = MSTClustering(metric="cosine").fit(rows)
    assert adjusted_rand_score(model.labels_[:-1], DIGIT) > 0.8 and not model.choice_.is_distinct
    gpuclust.save(model, tmp_path / "model")
    loaded = gpuclust.load(tmp_path / "model")
    assert len(loaded.levels_) > 1
    for count in loaded.levels_:
        labels = loaded.labels_at(count)
        assert np.array_equal(labels, model.labels_at(count)) and labels.max() == count - 1 and labels[-1] == -1
    with pytest.raises(InputError, match="keeps the levels"):
        loaded.labels_at(300)


def test_a_cloud_still_offers_slices():
    model = fit(np.random.default_rng(0).lognormal(0, 0.3, (800, 2)), "cpu")
    assert model.n_clusters_ == 1 and not model.choice_.is_distinct
    assert model.labels_at(model.choice_.best_split).max() + 1 == model.choice_.best_split > 1


def test_a_gap_does_not_hide_finer_structure():
    rng = np.random.default_rng(0)
    truth = np.repeat(range(9), 150)
    rows = rng.normal(size=(1350, 100)) + 4 * np.eye(100)[truth] + (truth == 8)[:, None]
    model = fit(rows, "cpu")
    assert model.n_clusters_ in (8, 9) and not model.choice_.is_distinct


def test_a_piece_peeled_off_is_distinct_only_beside_a_featureless_bulk():
    bulk, far = np.random.default_rng(0).normal(size=(900, 2)), blobs([40])[0] / 9 + 50
    for rows, is_distinct in ((bulk, True), (np.exp(bulk / 2), False)):
        model = fit(np.vstack([rows, far]), "cpu")
        assert (model.n_clusters_, model.choice_.is_distinct) == (2, is_distinct)
        assert model.count_reason_.startswith("Gaps part") == is_distinct


@pytest.mark.parametrize("values", [2, 4])
def test_the_steps_of_a_flag_are_no_distinct_groups_unless_other_columns_agree(values):
    rng = np.random.default_rng(0)
    flag, noise = np.arange(600) % values, rng.normal(size=(600, 2))
    for rows, is_distinct in ((noise, False), (noise + 9 * flag[:, None], True)):
        model = fit(np.column_stack([rows, 6 * flag]), "cpu")
        assert (model.n_clusters_, model.choice_.is_distinct) == (values, is_distinct)
        assert model.count_reason_.startswith("Gaps part") == is_distinct


def test_many_rows_show_the_narrow_gaps_between_stripes():
    truth = np.repeat(range(3), 1000)
    rows = np.random.default_rng(0).random((3000, 2)) * [1, 40] + np.outer(truth, [1.6, 0])
    model = fit(rows, "cpu")
    assert same_partition(model.labels_, truth) and model.choice_.is_distinct


@pytest.mark.parametrize("d", [1, 2, 5])
def test_clean_blobs_have_hardly_any_outliers(d):
    rows = np.random.default_rng(0).normal(size=(3000, d)) + 30 * (np.arange(3000) % 3)[:, None]
    assert (fit(rows, "cpu", radius="auto").labels_ == -1).mean() < 0.01
    rounded = np.column_stack([np.round(3 * rows[:600, 0]), 4 * rows[600:1200, 0]])
    assert (fit(rounded, "cpu", radius="auto").labels_ == -1).mean() < 0.01


def test_clean_gaps_in_many_dimensions_stand_although_slices_score_as_well():
    rng = np.random.default_rng(1)
    truth = np.repeat(range(3), [1500, 750, 400])
    rates = (0.1 + 9 * (np.arange(6) % 3 == truth[:, None])) * rng.lognormal(0, 0.5, (len(truth), 1))
    model = fit(np.maximum(rates + 2 * (rates > 1), 0) + np.sqrt(rates) * rng.normal(size=rates.shape), "cpu")
    assert adjusted_rand_score(model.labels_, truth) > 0.98 and model.choice_.is_distinct


def test_the_order_of_rows_and_columns_does_not_matter():
    rng = np.random.default_rng(0)
    rows, order = rng.lognormal(0, 0.5, (900, 12)), rng.permutation(900)
    assert same_partition(fit(rows, "cpu", 6).labels_[order], fit(rows[order, ::-1], "cpu", 6).labels_)


def test_ties_between_distances_fall_by_neither_the_order_of_rows_nor_that_of_columns():
    rng = np.random.default_rng(0)
    rows, order = rng.poisson(3, (900, 8)), rng.permutation(900)
    labels = fit(rows, "cpu", 6).labels_
    assert same_partition(labels[order], fit(rows[order, ::-1], "cpu", 6).labels_)
    assert np.array_equal(labels, fit(rows, "cpu", 6, memory_limit="700kB").labels_)


def test_many_rows_are_sampled_alike_in_any_order():
    rng = np.random.default_rng(0)
    rows, order = rng.poisson(9, (20_000, 5)).astype(float), rng.permutation(20_000)
    samples = []
    for each in map(RowSource, (rows, rows[order, ::-1])):
        distinct = merge_duplicates(each.matrix, CPU)
        point_of_row = np.argsort(order_by_value(each, distinct.first_rows))[distinct.of_row]
        samples.append(columns_in_order(sample_in_order(each, point_of_row, 500)[0], CPU))
    assert np.array_equal(*samples) and abs(samples[0].mean() - 9) < 0.3


def test_a_few_scattered_wild_rows_are_outliers_and_a_tight_far_group_is_a_cluster(backend):
    rng = np.random.default_rng(0)
    for extra, count, outliers in ((10 ** rng.uniform(4, 5, (12, 2)), 4, 12), (1e4 + rng.normal(size=(12, 2)), 5, 0)):
        model = fit(np.vstack([NESTED, extra]), backend, radius="auto")
        assert (model.n_clusters_, np.count_nonzero(model.labels_[-12:] == -1)) == (count, outliers)


@pytest.mark.parametrize("sides", [(10, 1), (30, 1), (20, 1, 1), "ring"], ids=str)
def test_even_bars_and_rings_do_not_part_at_chance_gaps(sides):
    for rng in map(np.random.default_rng, range(4)):
        if sides == "ring":
            rows = np.exp(2j * np.pi * rng.random((600, 1))).view(float) + 0.05 * rng.normal(size=(600, 2))
        else:
            rows = rng.random((600, len(sides))) * sides
        model = fit(rows, "cpu")
        assert model.n_clusters_ == 1 and not model.choice_.is_distinct


def test_the_valley_of_a_gap_by_hand():
    # Less the usual spacing of 2, each side's depths are 18 to 27: ten rows within the last third.
    rows, labels = np.r_[0:10, 29:39][:, None] * 1.0, np.repeat([0, 1], 10)
    assert valley_evidence(rows, labels, "euclidean") == pytest.approx(10 * np.log(3))
    assert valley_evidence(np.arange(20.0)[:, None], labels, "euclidean") < 1


def test_the_gaps_between_crossed_categories_set_no_count():
    rng = np.random.default_rng(0)
    kind, flags = rng.integers(3, size=1500), rng.integers(2, size=(1500, 9))
    model = fit(np.column_stack([np.tile(np.eye(3)[kind], 30), flags * 0.6 ** np.arange(9)]), "cpu")
    assert model.count_reason_.startswith("No clean gaps") and not model.choice_.is_distinct


def test_clean_clouds_are_not_scored_and_offer_few_levels(monkeypatch):
    monkeypatch.delattr("gpuclust.mst.choosing.choose")
    rows, truth, _ = blobs([60] * 9, d=12)
    assert same_partition(fit(rows, "cpu").labels_, truth)
    doubling = (np.arange(1024)[:, None] // 32 >> np.arange(5) & 1) @ 20.0 ** np.arange(1, 6)
    assert fit(doubling[:, None] + np.random.default_rng(0).random((1024, 2)), "cpu").levels_.size == 3


@pytest.mark.parametrize("make", [datasets.make_moons, partial(datasets.make_circles, factor=0.5)])
def test_shapes_rotated_into_many_columns_keep_their_gaps(make):
    rng, (flat, truth) = np.random.default_rng(0), make(900, noise=0.05, random_state=0)
    rows = flat @ np.linalg.qr(rng.normal(size=(24, 2)))[0].T + 0.01 * rng.normal(size=(900, 24))
    model = fit(rows, "cpu")
    assert same_partition(model.labels_, truth) and model.choice_.is_distinct


def test_far_rows_are_outliers_unless_nothing_is_flagged():
    far = [[0, 0], [0, 1e5]]
    assert MSTClustering().fit(NESTED).predict(far).tolist() == [0, -1] and fit(NESTED, "cpu").predict(far).min() == 0


def test_the_globe_has_no_seam(backend):
    places = np.radians(blobs([60])[0] + [[[10, 180]], [[-30, 20]]]).reshape(-1, 2)
    places[:, 1] = (places[:, 1] + np.pi) % (2 * np.pi) - np.pi
    for radius in (None, 0.1):
        model = fit(places, backend, metric="haversine", radius=radius)
        assert same_partition(model.labels_, np.arange(120) >= 60) and model.score(places) > -0.1
