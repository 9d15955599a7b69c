"""The public interface and awkward input, on every backend."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import AntClustering
from gpuclust.backends import is_on_device, select_backend, to_host
from gpuclust.errors import InputError
from tests.ants.samples import blobs, nested, same_groups

X, TRUTH = blobs(120, 8, 4)


@parametrize_with_checks(
    [AntClustering(), AntClustering(rule="classic", n_rounds=60)],
)
def test_scikit_learn_contract(estimator, check):
    if estimator.rule == "classic" and check.func.__name__ == "check_clustering":
        estimator = AntClustering(rule="classic")
    check(estimator)


def test_works_in_a_pipeline():
    assert same_groups(make_pipeline(StandardScaler(), AntClustering()).fit_predict(X), TRUTH)


def test_clusters_are_numbered_from_the_largest_down(backend):
    kept = np.flatnonzero((TRUTH > 0) | (np.arange(120) < 60))
    model = AntClustering(backend=backend).fit(X[kept])
    assert model.backend_ == backend
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    assert (model.labels_[TRUTH[kept] == 0] == 3).all()


@pytest.mark.parametrize(
    "settings", [{}, {"n_clusters": 5, "metric": "euclidean"}, {"rule": "classic", "n_rounds": 80}]
)
def test_backends_give_the_same_bits(cuda, size, settings):
    rows = nested(size(3000 if "rule" in settings else 20_000, emulated=300))[0].astype(np.float32)
    here, there = (AntClustering(backend=name, **settings).fit(rows) for name in ("cpu", cuda))
    assert np.array_equal(here.labels_, there.labels_)
    assert np.array_equal(here.positions_, there.positions_)


def test_device_input_gives_device_output(cuda):
    rows = X.copy()
    rows[3] = 0
    on_device = select_backend(cuda).arrays.asarray(rows)
    model = AntClustering(backend=cuda).fit(on_device)
    assert all(map(is_on_device, (model.labels_, model.positions_, model.predict(on_device))))
    assert np.array_equal(to_host(model.labels_), AntClustering().fit_predict(rows))
    assert np.array_equal(model.predict(rows), to_host(model.labels_))


def test_the_seed_decides_the_map():
    first, again, other = (AntClustering(random_state=seed).fit(X).positions_ for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_predict_gives_the_blob_of_each_centre(backend):
    rows = X.copy()
    model = AntClustering(backend=backend).fit(rows)
    rows[:] = 1  # the model has its own copy
    centres = np.array([X[blob == TRUTH].mean(axis=0) for blob in range(4)])
    assert model.predict(centres).tolist() == [model.labels_[blob == TRUTH][0] for blob in range(4)]


def test_zero_rows_have_no_cluster_and_change_no_other(backend):
    rows = np.insert(X, [0, 50, 120], 0, axis=0)
    is_zero = ~rows.any(axis=1)
    model = AntClustering(backend=backend).fit(rows)
    assert (model.labels_[is_zero] == -1).all()
    assert (model.positions_[is_zero] == -1).all()
    assert np.array_equal(model.labels_[~is_zero], AntClustering().fit_predict(X))
    assert np.array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("rule", ["memory", "classic"])
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([[1, 2]], [0]),
        ([[0, 0]] * 3, [-1] * 3),
        ([[0, 0], [3, 1]], [-1, 0]),
        ([[1, 2]] * 2, [0] * 2),
        ([[1, 2]] * 40, [0] * 40),
    ],
)
def test_one_row_or_one_distinct_row(backend, rule, rows, labels):
    model = AntClustering(rule=rule, n_rounds=20, backend=backend).fit(rows)
    assert model.labels_.tolist() == model.predict(rows).tolist() == labels
    assert model.n_clusters_ == max(labels) + 1


@pytest.mark.parametrize("n", range(2, 9))
def test_a_handful_of_rows(n):
    model = AntClustering().fit(X[:n])
    assert set(model.labels_) == set(range(model.n_clusters_))
    assert sorted(AntClustering(n).fit_predict(X[:n])) == list(range(n))


@pytest.mark.parametrize(("sites", "copies", "spread"), [(2, 20, 0), (8, 500, 0), (3, 10, 0.1), (4, 40, 1e-7)])
def test_copies_and_tight_blobs(sites, copies, spread):
    rows, truth = blobs(sites * copies, 5, sites, spread)
    assert same_groups(AntClustering(metric="euclidean").fit_predict(rows), truth)


def test_equal_rows_always_share_a_cluster():
    rows = np.random.default_rng(0).standard_normal((700, 20))
    labels = AntClustering(25).fit_predict(np.concatenate([rows, rows]))
    assert np.array_equal(labels[:700], labels[700:])


@pytest.mark.parametrize("change", [lambda x: x + 1e9, lambda x: x * 1e-30, lambda x: x * 1e30, lambda x: x * 1e307])
def test_shifts_and_scales_change_nothing(change):
    assert same_groups(AntClustering(metric="euclidean").fit_predict(change(X)), TRUTH)


def test_one_wild_row_leaves_the_others_alone(backend):
    labels = AntClustering(metric="euclidean", backend=backend).fit_predict(np.vstack([X, np.full(8, 1e12)]))
    assert same_groups(labels[:-1], TRUTH)


def test_cosine_ignores_the_length_of_rows(backend):
    lengths = 10 ** np.random.default_rng(0).uniform(-200, 200, (120, 1))
    assert np.array_equal(AntClustering(backend=backend).fit_predict(X * lengths), AntClustering().fit_predict(X))


@pytest.mark.parametrize(
    "form", [np.asfortranarray, lambda x: x.repeat(2, axis=1)[:, ::2], lambda x: x.astype(int), np.float16]
)
def test_any_layout_and_type_is_read_and_left_unchanged(form):
    whole = np.rint(10 * X)
    rows = form(whole)
    rows.flags.writeable = False
    labels = AntClustering(metric="euclidean").fit_predict(rows)
    assert np.array_equal(labels, AntClustering(metric="euclidean").fit_predict(whole))


def test_a_bad_value_is_named(backend):
    rows = X.copy()
    rows[77, 2] = np.nan
    with pytest.raises(InputError, match="NaN at row 77, column 2"):
        AntClustering(backend=backend, memory_limit="100kB").fit(rows)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"granularity": 0}, "granularity"),
        ({"granularity": "fine"}, "granularity"),
        ({"granularity": 0.1, "rule": "classic"}, "takes alpha"),
        ({"rule": "modern"}, "rule"),
        ({"metric": "manhattan"}, "metric"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_clusters": 2.5}, "n_clusters"),
        ({"n_clusters": 5000}, "at most 4,096"),
        ({"n_clusters": 241}, "240 usable rows"),
        ({"n_clusters": 121}, "120 distinct rows"),
        ({"alpha": 0}, "alpha"),
        ({"radius": -1}, "radius"),
        ({"slope": float("nan")}, "slope"),
        ({"n_ants": 0}, "n_ants"),
        ({"random_state": "seed"}, "random_state"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        AntClustering(**settings).fit(np.concatenate([X, X]))


def test_the_classic_rule_states_its_limit():
    with pytest.raises(InputError, match="at most 20,000 rows"):
        AntClustering(rule="classic").fit(np.ones((20_001, 2)))
