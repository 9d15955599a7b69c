"""Inputs that break other clustering libraries."""

import numpy as np
import pytest

from gpuclust import MSTClustering
from gpuclust.errors import InputError
from tests.mst.samples import blobs, fit, same_partition, single_linkage

X, TRUTH, CENTRES = blobs([60, 40, 20], d=3)


def test_twins_stay_together_under_single_linkage(backend):
    model = single_linkage(np.array([[9.0, 9], [0, 0], [0, 0]]), 2, backend)
    assert model.labels_.tolist() == [1, 0, 0]
    assert model.tree_.edges[0].tolist() == [1, 2] and model.tree_.weights[0] == 0


@pytest.mark.parametrize("jitter", [0, 1e-6])
@pytest.mark.parametrize(("sites", "copies"), [(2, 20), (8, 500), (30, 6)])
def test_sites_of_many_copies_are_clusters(backend, size, sites, copies, jitter):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(sites), min(copies, size(500, emulated=20)) if jitter else copies)
    rows = rng.random((sites, 3))[truth] + jitter * rng.normal(size=(len(truth), 3))
    model = fit(rows, backend, radius=None if jitter else "auto")
    assert same_partition(model.labels_, truth)
    assert np.isfinite(model.count_scores_).all() and np.isfinite(model.cut_scores_).all()


@pytest.mark.parametrize("d", [2, 32])
@pytest.mark.parametrize("seed", range(3))
def test_three_far_blobs_of_ten_rows(backend, d, seed):
    rows, truth, _ = blobs([10] * 3, d, apart=50, seed=seed)
    assert same_partition(fit(rows, backend, radius="auto").labels_, truth)


@pytest.mark.parametrize("cut", ["graph", "local", "length"])
@pytest.mark.parametrize("rows", [np.ones((50, 3)), np.ones((1, 3)), np.eye(2), np.eye(9)])
def test_too_little_to_divide_is_one_cluster(backend, rows, cut):
    model = fit(rows, backend, radius="auto", cut=cut)
    assert model.n_clusters_ == 1 and not model.labels_.any()
    assert not model.predict(rows).any()


def test_one_cluster_and_as_many_as_rows(backend):
    assert not fit(X, backend, 1).labels_.any()
    assert single_linkage(X, len(X), backend).labels_.tolist() == list(range(len(X)))
    assert fit(X[:12], backend, 12, prune=0, min_cluster_size=1).n_clusters_ == 12


def test_more_clusters_than_distinct_rows(backend):
    with pytest.raises(InputError, match="n_clusters is 4, but there are only 3 distinct rows"):
        fit(np.repeat(np.eye(3), 10, axis=0), backend, 4)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-30, 0), (1e30, 0), (1e-200, 0), (1e200, 0)])
def test_units_do_not_matter(backend, scale, shift):
    model = fit(X * scale + shift, backend, radius="auto")
    assert np.array_equal(model.labels_, fit(X, "cpu", radius="auto").labels_)
    assert model.predict(CENTRES * scale + shift).tolist() == [0, 1, 2]


@pytest.mark.parametrize("count", [5, 70])
def test_tight_blobs_far_apart(backend, count):
    rows, truth, _ = blobs([12] * count, apart=1e7)
    assert same_partition(fit(rows * 1e-3, backend).labels_, truth)


def test_one_row_at_1e12_is_noise(backend):
    labels = fit(np.vstack([X, [1e12, 0, 0]]), backend, radius="auto").labels_
    assert labels[-1] == -1 and np.array_equal(labels[:-1], fit(X, "cpu", radius="auto").labels_)


def test_many_far_outliers_do_not_hide_the_clusters(backend):
    rows, truth, _ = blobs([200, 150, 100], d=3)
    far = np.random.default_rng(0).normal(size=(40, 3)) * 1e7
    assert same_partition(fit(np.vstack([rows, far]), backend).labels_[:450], truth)


def test_cosine_ignores_row_lengths_and_sets_zero_rows_aside(backend):
    rows = 20 * np.eye(3)[TRUTH] + X - CENTRES[TRUTH]
    rows *= 10 ** np.random.default_rng(0).uniform(-5, 5, (len(rows), 1))
    rows[7] = 0
    model = fit(rows, backend, metric="cosine")
    assert np.array_equal(model.labels_, np.where(np.arange(len(rows)) == 7, -1, TRUTH))
    assert 7 not in model.tree_.edges and model.tree_.edges.max() == len(rows) - 1
    assert model.predict([[0, 0, 5], [0, 0, 0], [1e-9, 0, 0]]).tolist() == [2, -1, 0]
    nothing = fit(np.zeros((4, 2)), backend, metric="cosine")
    assert nothing.n_clusters_ == 0 and nothing.predict([[1, 1]]).tolist() == [-1]


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, "infinity"), (1.7e308, "value of size")])
def test_bad_values_are_named(backend, value, words):
    rows = X.copy()
    rows[11, 2] = value
    with pytest.raises(InputError, match=f"{words}.* at row 11, column 2"):
        fit(rows, backend)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2], np.int16, np.float16, np.float32, np.ndarray.tolist],
)
def test_any_layout_or_type_is_as_its_float_copy(backend, form):
    plain = np.round(4 * X)
    plain.flags.writeable = False
    rows = form(plain)
    assert np.array_equal(fit(rows, backend, radius="auto").labels_, fit(plain, "cpu", radius="auto").labels_)
    assert np.array_equal(rows, plain)


def test_refits_and_small_memory_limits_give_the_same_bits(backend, size):
    rows = blobs([size(500, emulated=80)] * 3, d=12, apart=5)[0]
    first, *others = (MSTClustering(backend=backend, memory_limit=limit).fit(rows) for limit in (None, None, "4MB"))
    for other in others:
        for name in ("labels_", "count_scores_", "cut_scores_"):
            assert np.array_equal(getattr(first, name), getattr(other, name))
        assert np.array_equal(first.tree_.weights, other.tree_.weights)
