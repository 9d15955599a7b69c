"""Rows that one search cannot hold: the same bits from jobs on pairs of groups, and from any row source."""

import gc

import numpy as np
import pytest

import gpuclust
from gpuclust import AntClustering, FuzzyCMeans, MSTClustering
from gpuclust.backends.cpu.pairs import HostRadiusSearch
from gpuclust.errors import InputError, TooLargeError
from gpuclust.geometry import pairs, points
from tests.geometry import truth


@pytest.fixture
def in_groups(monkeypatch):
    return lambda count: monkeypatch.setattr(points, "_count_groups", lambda *_: count)


@pytest.fixture
def jobs(monkeypatch):
    """The number of points in each search job so far."""
    sizes, search = [], pairs._lists_and_forest
    monkeypatch.setattr(pairs, "_lists_and_forest", lambda held, *rest: sizes.append(len(held)) or search(held, *rest))
    return sizes


def assert_same_fit(found, expected):
    truth.assert_equal(found.tree_.edges, expected.tree_.edges)
    truth.assert_equal(found.tree_.weights, expected.tree_.weights)
    truth.assert_equal(found.labels_, expected.labels_)
    truth.assert_equal(found.count_scores_, expected.count_scores_)


@pytest.mark.parametrize("kind", ["blobs", "lattice", "copies", "outlier"])
@pytest.mark.parametrize(("d", "min_samples", "share"), [(2, 1, None), (12, 4, None), (3, 3, 0.1)])
def test_the_tree_of_pairs_is_that_of_the_whole(backend, size, in_groups, kind, d, min_samples, share):
    X = truth.sample(kind, size(300, emulated=70), d)
    distances = np.sqrt(truth.squared_distances(X))
    radius = share and truth.radius_between_distances(distances, share)
    settings = {"min_samples": min_samples, "radius": radius, "backend": backend}
    whole = gpuclust.minimum_spanning_tree(X, **settings)
    in_groups(size(6, emulated=3))
    tree = gpuclust.minimum_spanning_tree(X, **settings)
    truth.assert_is_least_forest(tree, truth.reachability(distances, min_samples), radius or np.inf)
    truth.assert_equal(tree.edges, whole.edges)
    truth.assert_equal(tree.weights, whole.weights)


@pytest.mark.parametrize("n", [1, 2, 3, 9, 40])
def test_groups_smaller_than_a_list(in_groups, n):
    X = truth.sample("blobs", n, 4)
    whole = MSTClustering().fit(X)
    in_groups(7)
    assert_same_fit(MSTClustering().fit(X), whole)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_memory_limit_streams_the_rows_and_changes_no_bit(backend, size, jobs, metric):
    X = truth.sample("blobs", size(1500, emulated=150), 96, dtype=np.float32)
    X[7], X[100:110] = 0, X[3]
    whole = MSTClustering(metric=metric, backend=backend).fit(X)
    assert not jobs
    assert_same_fit(MSTClustering(metric=metric, backend=backend, memory_limit=1500 * len(X)).fit(X), whole)
    assert len(jobs) >= 3
    assert max(jobs) < 0.7 * len(X)


def test_a_streamed_fit_resumes_after_its_last_finished_job(in_groups, jobs, monkeypatch, tmp_path):
    X = truth.sample("blobs", 400, 8)
    whole = MSTClustering().fit(X)
    in_groups(4)
    merge = pairs._merge_lists
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(pairs, "_merge_lists", lambda *given: merge(*given) if len(jobs) < 4 else 1 / 0)
        MSTClustering(checkpoint=tmp_path).fit(X)
    jobs.clear()
    in_groups(3)  # more memory is free this time
    assert_same_fit(MSTClustering(checkpoint=tmp_path).fit(X), whole)
    assert len(jobs) == 3


@pytest.mark.parametrize("d", [2, 16])
def test_a_finished_job_frees_its_index_at_once(d):
    def indexes():
        return sum(issubclass(type(value), HostRadiusSearch) for value in gc.get_objects())

    gc.disable()
    try:
        before = indexes()
        MSTClustering(backend="cpu").fit(truth.sample("uniform", 3000, d))
        assert indexes() == before
    finally:
        gc.enable()


def test_bad_values_are_named_by_their_row_in_the_whole(in_groups):
    X = truth.sample("blobs", 5000, 4)
    in_groups(3)
    for value, words in ((np.nan, "NaN"), (1e305, "1e\\+305")):
        X[4321, 2] = value
        with pytest.raises(InputError, match=f"{words} at row 4321, column 2"):
            gpuclust.minimum_spanning_tree(X, memory_limit="100KB")


def test_what_cannot_fit_is_refused_before_any_row_is_read():
    class Unreadable:
        shape, dtype = (10**9, 32), np.dtype(np.float32)

        def __getitem__(self, rows):
            raise AssertionError

    with pytest.raises(TooLargeError, match=r"1,000,000,000 rows needs [\d.]+ GB of memory, and 1 GB is"):
        MSTClustering(memory_limit="1GB").fit(Unreadable())


class Stretches:
    """A row source that gives nothing but stretches of rows."""

    def __init__(self, rows):
        self._rows, self.shape, self.dtype, self.longest = rows, rows.shape, rows.dtype, 0

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        self.longest = max(self.longest, len(self._rows[rows]))
        return self._rows[rows]


@pytest.mark.parametrize("estimator", [MSTClustering, FuzzyCMeans, AntClustering])
def test_a_row_source_is_fitted_saved_and_predicted(estimator, tmp_path):
    X = truth.sample("blobs", 600, 6)
    new = np.tile(X, (250, 1))
    expected = estimator().fit(X)
    gpuclust.save(estimator().fit(Stretches(X)), tmp_path / "model")
    model, source = gpuclust.load(tmp_path / "model").set_params(memory_limit="8MB"), Stretches(new)
    truth.assert_equal(model.labels_, expected.labels_)
    truth.assert_equal(model.predict(source), np.tile(expected.predict(X), 250))
    assert source.longest < len(new)
