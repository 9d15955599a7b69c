"""Streaming, memory limits and checkpoints."""

import gc
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from gpuclust import FuzzyCMeans, progress
from gpuclust.backends import CPU, select_backend
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.errors import InputError, TooLargeError
from gpuclust.fuzzy.points import WeightedPoints
from tests import emulator
from tests.fuzzy.reference import blobs, same_partition


class SlicedOnly:
    """The least that a row source must offer."""

    def __init__(self, rows):
        self._rows, self.shape, self.dtype, self.longest = rows, rows.shape, rows.dtype, 0

    def __getitem__(self, span):
        self.longest = max(self.longest, span.stop - span.start)
        return self._rows[span]


def test_any_row_source(fuzzy, backend, size):
    X = blobs(3, size(60_000, emulated=60), 16)[0].astype(np.float32)
    source = SlicedOnly(X)
    model = fuzzy().fit(source)
    np.testing.assert_array_equal(model.cluster_centers_, fuzzy().fit(X).cluster_centers_)
    np.testing.assert_array_equal(model.predict(source), model.labels_)
    if backend == "cpu":  # the GPU takes this little in one batch
        assert source.longest < len(X) // 2


def test_a_memory_map_is_never_copied(tmp_path):
    X, labels, _ = blobs(4, 130_000, 32)
    np.save(tmp_path / "rows.npy", X.astype(np.float16))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        with threadpool_limits(2):
            found = FuzzyCMeans().fit(mapped).predict(mapped)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.nbytes
    assert same_partition(found, labels)


def test_thread_counts_change_no_bit():
    X = blobs(5, 20_000, 8, gap=4)[0]
    fits = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            model = FuzzyCMeans().fit(X)
        fits.append((model.cluster_centers_.tobytes(), model.objective_, model.sigma_path_.tobytes()))
    assert fits[0] == fits[1]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_memory_limit_changes_no_bit(fuzzy, size, metric):
    X, _, centers = blobs(3, size(10_000, emulated=500), 24)
    weights = np.random.default_rng(0).random(len(X))
    settings = {"init": centers + 1, "metric": metric, "max_iter": 2}
    free = fuzzy(**settings).fit(X + 1e3, sample_weight=weights)
    limited = fuzzy(**settings, memory_limit=X.nbytes // 2).fit(X + 1e3, sample_weight=weights)
    np.testing.assert_array_equal(limited.cluster_centers_, free.cluster_centers_)
    np.testing.assert_array_equal(limited.labels_, free.labels_)
    np.testing.assert_array_equal(limited.memberships(X), free.memberships(X))
    assert (limited.objective_, limited.partition_entropy_) == (free.objective_, free.partition_entropy_)


@pytest.mark.emulated
def test_the_device_holds_no_more_than_the_limit():
    import cupy

    X, _, centers = blobs(2, 4000, 32)
    gc.collect()
    held_by_other_tests = cupy.get_default_memory_pool().used_bytes()
    with emulator.tally() as counts:
        FuzzyCMeans(init=centers, max_iter=1, backend="cuda", memory_limit="800KB").fit(X)
    assert 0 < counts["peak bytes"] - held_by_other_tests < 800_000 < X.nbytes / 2


def test_work_that_cannot_fit_is_refused(fuzzy):
    with pytest.raises(TooLargeError, match="needs 80 KB"):
        fuzzy(memory_limit="10KB").fit(np.zeros((10_000, 2)))


def test_sums_of_parts_add_up(backend):
    X, _, centers = blobs(3, 70, 2, gap=3)
    parts = [WeightedPoints.of(part, np.ones(len(part)), select_backend(backend)) for part in np.split(X, [13, 150])]
    model = Model(centers, 1.5)
    whole = WeightedPoints.of(X, np.ones(len(X)), CPU).center_sums(model)
    np.testing.assert_allclose(sum(part.center_sums(model) for part in parts), whole)


@contextmanager
def counting_iterations(stop_after=None):
    done = []

    @contextmanager
    def listener(label, total):
        def advance(amount):
            done.extend([amount] * (label == "Fuzzy c-means"))
            if len(done) == stop_after:
                raise KeyboardInterrupt

        yield advance

    with progress.reporting_to(listener):
        yield done


@pytest.mark.parametrize("random_state", [0, None])
def test_a_killed_fit_resumes(fuzzy, tmp_path, monkeypatch, random_state):
    monkeypatch.setattr("gpuclust.fuzzy.seeding.SAMPLE_SIZE", 50)  # so that the first iterations are in float32
    X = blobs(3, 60, 2, gap=4)[0]
    settings = {"init": "random", "random_state": random_state, "n_clusters": 3, "m": 2, "tol": 1e-9}
    with counting_iterations(stop_after=9), pytest.raises(KeyboardInterrupt):
        fuzzy(**settings, checkpoint=tmp_path).fit(X)
    with counting_iterations() as done:
        resumed = fuzzy(**settings, checkpoint=tmp_path, memory_limit="1GB").fit(X)
    assert len(done) == resumed.n_iter_ - 9
    if random_state is None:
        settings["random_state"] = int(np.load(tmp_path / "gpuclust-seed.npz")["seed"])
    unbroken = fuzzy(**settings).fit(X)
    np.testing.assert_array_equal(resumed.cluster_centers_, unbroken.cluster_centers_)
    assert resumed.n_iter_ == unbroken.n_iter_


def test_another_jobs_checkpoint_is_refused(tmp_path):
    X = blobs(3, 20, 2)[0]
    FuzzyCMeans(checkpoint=tmp_path).fit(X)
    for settings, rows, weights in [({"m": 1.5}, X, None), ({}, X + 1, None), ({}, X, np.arange(60))]:
        with pytest.raises(InputError, match="other input or settings"):
            FuzzyCMeans(**settings, checkpoint=tmp_path).fit(rows, sample_weight=weights)


def test_wide_sparse_rows_keep_near_the_limit():
    random, groups = np.random.default_rng(0), np.arange(2000) % 8
    columns = np.hstack(
        [random.integers(262_144, size=(2000, 40)), 30 * groups[:, None] + random.integers(30, size=(2000, 20))]
    )
    X = sparse.csr_array((np.ones(columns.size), columns.ravel(), 60 * np.arange(2001)), (2000, 262_144))
    tracemalloc.start()
    try:
        with threadpool_limits(2):
            labels = FuzzyCMeans(memory_limit="50MB", tol=0, max_iter=2).fit_predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert same_partition(labels, groups)
    assert peak < 50e6
    with pytest.raises(TooLargeError, match="100 centres"):
        FuzzyCMeans(100, memory_limit="50MB").fit(X)


@pytest.mark.emulated
def test_seeding_brings_few_vectors_to_the_host(monkeypatch):
    import cupy

    monkeypatch.setattr("gpuclust.fuzzy.network._FEWEST_CELLS", 0)
    monkeypatch.setattr("gpuclust.fuzzy.seeding.SETTLED_LEVELS", 0)
    rows, labels, _ = blobs(40, 25, 40)
    with emulator.tally() as counts:
        found = FuzzyCMeans(40, max_iter=1, backend="cuda").fit_predict(cupy.asarray(rows.astype(np.float32)))
    assert same_partition(found.get(), labels)
    assert counts["largest download"] < rows.size * 2 / 3
    assert 0 < counts["find_ward_partners"] < 40  # rounds, where 80 cells take 79 merges
