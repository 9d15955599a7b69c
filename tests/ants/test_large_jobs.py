"""Chunks, memory limits, files on disk and checkpoints never change a result."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from gpuclust import AntClustering, progress
from gpuclust.ants import memory_rule, settle
from gpuclust.ants.memory import find_landmarks, recall
from gpuclust.backends import CPU, select_backend
from gpuclust.backends.protocol.ants import ONE, Stage
from gpuclust.errors import InputError, TooLargeError
from tests import emulator
from tests.ants.samples import blobs, nested, same_groups


@pytest.fixture
def few_landmarks(monkeypatch):
    """Small inputs then have rows that are no landmarks."""
    monkeypatch.setattr(memory_rule, "LANDMARKS", 100)


def test_rows_beyond_the_landmarks_join_their_blobs(backend, few_landmarks):
    X, truth = blobs(400, 12, 5)
    order = np.argsort(truth)
    assert same_groups(AntClustering(backend=backend).fit_predict(X[order]), truth[order])


def test_rows_beyond_the_landmarks_join_small_heaps():
    """The large heap would outvote the small ones in a list that is longer than they are large."""
    rows = np.repeat([0.0, 10, 14, 100], 2)[:, None] + np.tile([[0], [1]], (4, 1))
    plan = settle.plan_settlement(find_landmarks(rows, "euclidean", CPU), np.array([0, 0, 1, 1, 1, 1, 2, 2]), CPU)
    assert settle.settle(np.array([[0.2], [100.2]]), 0, plan, CPU).tolist() == [0, 6]


def test_rows_beyond_the_landmarks_go_with_most_of_their_neighbours(monkeypatch):
    monkeypatch.setattr(memory_rule, "LANDMARKS", 900)
    monkeypatch.setattr(settle, "_BLOCK_SIZE", 60)
    X, truth = blobs(2500, 64, 12, spread=11)
    assert adjusted_rand_score(truth, AntClustering().fit_predict(X)) > 0.88


def test_equal_rows_share_a_cluster_whether_landmarks_or_not(few_landmarks):
    rows = np.random.default_rng(0).standard_normal((400, 20))
    labels = AntClustering(9).fit_predict(np.concatenate([rows, rows]))
    assert np.array_equal(labels[:400], labels[400:])


def test_shuffling_changes_nothing_beyond_the_landmarks(few_landmarks):
    X, random = nested(900)[0], np.random.default_rng(0)
    rows, columns = random.permutation(900), random.permutation(X.shape[1])
    assert same_groups(AntClustering(7).fit_predict(X[rows][:, columns]), AntClustering(7).fit_predict(X)[rows])


def test_a_memory_limit_changes_no_bit(backend, size, few_landmarks):
    X = nested(size(2000, emulated=320))[0]
    X[[5, 300]] = 0
    free, tight = (AntClustering(backend=backend, memory_limit=limit).fit(X) for limit in (None, "1.5MB"))
    assert np.array_equal(free.positions_, tight.positions_)
    assert np.array_equal(free.labels_, tight.labels_)
    assert np.array_equal(tight.predict(X[:150]), free.labels_[:150])


@pytest.mark.parametrize("rule", ["memory", "classic"])
def test_work_that_cannot_fit_is_refused_with_its_size(backend, rule):
    with pytest.raises(TooLargeError, match=r"2,000 rows needs [\d.]+ MB"):
        AntClustering(rule=rule, backend=backend, memory_limit="200kB").fit(blobs(2000, 16, 3)[0])


@contextmanager
def peak_bytes():
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_memory_mapped_file_is_never_loaded_whole(tmp_path, few_landmarks):
    X, truth = blobs(12_000, 400, 3)
    np.save(tmp_path / "rows.npy", X)
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    small = AntClustering(memory_limit="8MB").fit(X[:60])
    with peak_bytes() as peak:
        assert same_groups(AntClustering(memory_limit="8MB").fit_predict(rows), truth)
        assert same_groups(small.predict(rows), truth)
        assert peak() < X.nbytes / 3


def test_a_billion_rows_are_refused_before_any_is_read():
    X = np.broadcast_to(np.ones(4, np.float32), (10**9, 4))
    with peak_bytes() as peak, pytest.raises(TooLargeError, match="1,000,000,000 rows"):
        try:
            AntClustering(memory_limit="1GB").fit(X)
        finally:
            assert peak() < 2e7


@pytest.mark.emulated
def test_the_ants_rounds_do_not_wait_for_the_host():
    engine = select_backend("cuda")
    memory = recall(
        engine.arrays.asarray(np.random.default_rng(0).integers(99, size=(99, 64), dtype=np.int16)), 9, engine
    )
    X, cells = engine.arrays.asarray(blobs(100, 4, 3)[0]), engine.xp.arange(99, dtype=np.int16)
    with emulator.tally() as counts:
        engine.ants.move_objects(memory, cells, Stage(1, ONE), range(8))
    assert (counts["survey"], counts["downloads"]) == (8, 0)
    with emulator.tally() as counts:
        AntClustering(rule="classic", n_rounds=400, backend="cuda").fit(X)
    assert counts["downloads"] < counts["classic_round"] / 3


@contextmanager
def watched(stop_in=None):
    """Lists the steps reported, and interrupts the second step of the task `stop_in`."""
    steps = []

    @contextmanager
    def listener(label, total):
        def advance(amount):
            steps.append(label)
            if steps.count(stop_in) == 2:
                raise KeyboardInterrupt

        yield advance

    with progress.reporting_to(listener):
        yield steps


@pytest.mark.parametrize(("rule", "task"), [("memory", "Remembering neighbours"), ("classic", "Carrying")])
def test_an_interrupted_fit_resumes_to_the_same_result(backend, tmp_path, monkeypatch, few_landmarks, rule, task):
    monkeypatch.setattr(memory_rule, "_ROWS_PER_CHECKPOINT", 1)
    X = nested(500 if rule == "memory" else 150)[0]
    settings = {"rule": rule, "n_rounds": 700, "backend": backend, "memory_limit": "1.5MB"}
    with watched() as all_steps:
        unbroken = AntClustering(**settings).fit(X)
    with watched(stop_in=task), pytest.raises(KeyboardInterrupt):
        AntClustering(**settings, checkpoint=tmp_path).fit(X)
    with watched() as steps:
        resumed = AntClustering(**settings, checkpoint=tmp_path).fit(X)
    assert steps.count(task) == all_steps.count(task) - 2 > 0
    assert np.array_equal(resumed.labels_, unbroken.labels_)
    assert np.array_equal(resumed.positions_, unbroken.positions_)
    for rows, seed in ((X + 1, 0), (X, 1)):
        with pytest.raises(InputError, match="other input or settings"):
            AntClustering(**settings, checkpoint=tmp_path, random_state=seed).fit(rows)


def test_an_outlying_pivot_gives_no_row_to_a_far_cluster():
    X = np.random.default_rng(2).standard_normal((350_000, 128), dtype=np.float32)
    X[:320_000, 0] += 100
    X[320_000:, 1] += 100
    np.testing.assert_array_equal(AntClustering(2).fit_predict(X), np.arange(len(X)) >= 320_000)


@pytest.mark.gpu
def test_a_cluster_past_two_billion_values_is_found():
    xp = select_backend("cuda").xp
    X = xp.random.default_rng(0).standard_normal((17_500_000, 128), dtype=np.float32)
    X[:16_000_000, 0] += 100
    X[16_000_000:, 1] += 100
    labels = AntClustering(2, backend="cuda").fit_predict(X)
    assert int(labels[:16_000_000].max()) == 0
    assert int(labels[16_000_000:].min()) == 1
