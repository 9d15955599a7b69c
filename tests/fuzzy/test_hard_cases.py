"""Inputs that break other clustering libraries."""

import numpy as np
import pytest

from gpuclust import FuzzyCMeans
from gpuclust.backends import select_backend, to_host
from gpuclust.errors import InputError
from tests.fuzzy.reference import blobs, same_partition

X, LABELS, CENTERS = blobs(3, 30, 2)


def assert_sound(model):
    assert np.isfinite(model.cluster_centers_).all()
    assert np.isfinite(
        [model.objective_, model.partition_coefficient_, model.partition_entropy_, model.xie_beni_]
    ).all()
    assert np.isfinite(model.sigma_path_).all()


@pytest.mark.parametrize(("sites", "copies"), [(2, 20), (8, 500), (2, 2)])
def test_repeated_sites(fuzzy, sites, copies):
    labels = np.repeat(np.arange(sites), copies)
    model = fuzzy().fit(np.random.default_rng(0).random((sites, 3))[labels])
    assert same_partition(model.labels_, labels)
    assert_sound(model)


def test_three_far_blobs_of_ten(fuzzy):
    rows, labels, _ = blobs(3, 10, 2, gap=30)
    assert same_partition(fuzzy().fit_predict(rows), labels)


@pytest.mark.parametrize("rows", [np.full((50, 3), 7.1), np.zeros((50, 3), np.float32), np.ones((1, 4))])
def test_one_distinct_row(fuzzy, rows):
    model = fuzzy().fit(rows)
    assert model.labels_.tolist() == [0] * len(rows)
    np.testing.assert_allclose(model.cluster_centers_, rows[:1])
    assert_sound(model)


def test_one_cluster_and_as_many_as_rows(fuzzy):
    np.testing.assert_allclose(fuzzy(1).fit(X).cluster_centers_, [X.mean(axis=0)])
    assert sorted(fuzzy(len(X)).fit_predict(X)) == list(range(len(X)))


@pytest.mark.parametrize("init", ["immune", "random"])
def test_more_clusters_than_distinct_rows(fuzzy, init):
    with pytest.raises(InputError, match="only 3 distinct rows"):
        fuzzy(4, init=init).fit(np.repeat(np.eye(3), 9, axis=0))


def test_a_distinct_row_that_the_sample_misses():
    rows = np.repeat([[0.0], [1.0]], 50_000, axis=0)
    rows[777] = 0.4
    assert np.bincount(FuzzyCMeans(3).fit_predict(rows)).tolist() == [50_000, 49_999, 1]


@pytest.mark.parametrize(
    ("dtype", "scale", "shift"),
    [(np.float64, 1, 1e9), (np.float32, 1, 4e5), (np.float64, 1e300, 0), (np.float64, 1e-300, 0)]
    + [(dtype, scale, 0) for dtype in (np.float32, np.float64) for scale in (1e-30, 1e30)],
)
def test_shifted_and_scaled(fuzzy, dtype, scale, shift):
    rows = (X * scale + shift).astype(dtype)
    model = fuzzy().fit(rows)
    assert model.converged_
    assert same_partition(model.labels_, LABELS)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    found = (model.cluster_centers_[model.labels_].astype(float) - shift) / scale
    np.testing.assert_allclose(found, CENTERS[LABELS], atol=0.6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tight_blobs_far_apart(fuzzy, dtype):
    rows = (1e-3 * (X - CENTERS[LABELS]) + 1e4 / 12 * CENTERS[LABELS]).astype(dtype)
    assert same_partition(fuzzy().fit_predict(rows), LABELS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [None, 3])
def test_one_far_row_moves_no_centre(fuzzy, dtype, count):
    model = fuzzy(count).fit(np.vstack([X, [1e12, 0]]).astype(dtype))
    assert (model.n_clusters_, model.n_outliers_) == (3, 1)
    np.testing.assert_allclose(model.cluster_centers_[model.labels_[:-1]], CENTERS[LABELS], atol=0.6)
    assert_sound(model)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e308, "size 1e\\+308")])
def test_bad_values_are_named(fuzzy, value, name):
    rows = X.copy()
    rows[61, 1] = value
    with pytest.raises(InputError, match=f"{name} at row 61, column 1"):
        fuzzy().fit(rows)
    with pytest.raises(InputError, match=f"{name} at row 61, column 1"):
        fuzzy().fit(X).predict(rows)


def test_a_bad_value_that_the_sample_misses():
    rows = blobs(3, 30_000, 2)[0]
    rows[77_777, 0] = np.nan
    with pytest.raises(InputError, match="NaN at row 77777, column 0"):
        FuzzyCMeans().fit(rows)


def test_no_rows(fuzzy):
    with pytest.raises(InputError, match="0 sample"):
        fuzzy().fit(np.zeros((0, 2)))


def test_cosine_ignores_length_and_sets_zero_rows_aside(fuzzy):
    rows = X - CENTERS[LABELS] + np.array([[20, 0], [0, 20], [-15, -15]])[LABELS]
    rows *= np.exp(np.random.default_rng(0).uniform(-50, 50, (len(X), 1)))
    rows[5] = 0
    model = fuzzy(3, metric="cosine").fit(rows)
    assert np.flatnonzero(model.labels_ < 0).tolist() == [5]
    assert same_partition(np.delete(model.labels_, 5), np.delete(LABELS, 5))
    np.testing.assert_array_equal(model.predict(3 * rows), model.labels_)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_allclose(model.memberships(rows).sum(axis=1), np.arange(len(rows)) != 5)
    with pytest.raises(InputError, match="all zeros"):
        fuzzy(metric="cosine").fit(np.zeros((4, 2)))


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda rows: np.repeat(rows, 2, axis=1)[::-1, ::2],
        lambda rows: (100 * rows).astype(np.int64),
        lambda rows: (5 * rows).astype(np.int16),
        lambda rows: rows.astype(np.float16),
    ],
)
def test_layouts_and_types(fuzzy, change):
    rows = change(X)
    before = rows.copy()
    rows.flags.writeable = False
    model = fuzzy().fit(rows)
    plain = fuzzy().fit(np.ascontiguousarray(rows, model.cluster_centers_.dtype))
    np.testing.assert_array_equal(model.cluster_centers_, plain.cluster_centers_)
    np.testing.assert_array_equal(rows, before)


def test_one_seed_gives_the_same_bits(fuzzy, size):
    rows = blobs(4, size(2000, emulated=40), 3, gap=5)[0]
    assert len({fuzzy().fit(rows).cluster_centers_.tobytes() for _ in range(size(10, emulated=2))}) == 1


def test_new_rows_at_the_centres(fuzzy):
    model = fuzzy().fit(X)
    np.testing.assert_array_equal(model.predict(CENTERS)[LABELS], model.labels_)
    np.testing.assert_array_equal(model.memberships(model.cluster_centers_), np.eye(3))


def test_25_blobs_in_32_dimensions(fuzzy, size):
    rows, labels, _ = blobs(25, size(100, emulated=12), 32)
    assert same_partition(fuzzy().fit_predict(rows), labels)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_m_near_one_is_nearly_hard(fuzzy, dtype):
    rows = (X / 100).astype(dtype)
    model = fuzzy(m=1.0001).fit(rows)
    np.testing.assert_allclose(model.memberships(rows), np.eye(3)[model.labels_], atol=1e-6)
    assert same_partition(model.labels_, LABELS)
    assert_sound(model)


@pytest.mark.gpu
def test_a_cluster_past_two_billion_values():
    cp = select_backend("cuda").xp
    rows = cp.random.default_rng(0).standard_normal((2**26 + 4096, 32), dtype=np.float32)
    rows[-1000:] += 20
    labels = FuzzyCMeans(backend="cuda").fit_predict(rows)
    assert to_host(cp.flatnonzero(labels)).tolist() == list(range(len(rows) - 1000, len(rows)))


def odd_rows(random):
    """A small matrix with some of: ties, copies, constant columns, heavy tails, far groups."""
    n, d = int(np.exp(random.uniform(0, 6))), int(np.exp(random.uniform(0, 3)))
    rows = random.standard_normal((n, d)) ** random.choice([1, 1, 5])
    rows += random.choice([0, 8, 1e4]) * random.standard_normal((4, d))[random.geometric(0.7, n) % 4]
    rows *= random.random((n, d)) < random.choice([0.2, 1, 1])
    rows = rows.round(random.choice([0, 1, 9])) * (random.random(d) < 0.9)
    if random.random() < 0.3:
        rows = np.repeat(rows, random.geometric(0.2, n), axis=0)
    return rows.astype(random.choice([np.float32, np.float64]))


@pytest.mark.filterwarnings("error", "ignore:A centre of fewer")
@pytest.mark.parametrize("seed", range(40))
def test_odd_input_gives_a_sound_model(seed):
    random = np.random.default_rng(seed)
    rows = odd_rows(random)
    count = int(random.integers(min(len(np.unique(rows, axis=0)), 30))) + 1
    for settings in ({}, {"n_clusters": count}, {"sigma": random.uniform(0.01, 0.5)}):
        model = FuzzyCMeans(**settings).fit(rows)
        assert_sound(model)
        assert model.n_clusters_ == settings.get("n_clusters", model.n_clusters_)
        assert (np.diff(np.bincount(model.labels_)) <= 0).all()
        np.testing.assert_array_equal(model.predict(rows), model.labels_)
        np.testing.assert_allclose(model.memberships(rows).sum(axis=1), 1, rtol=1e-5)
